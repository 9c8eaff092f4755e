#include "chunk.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <tuple>
#include <utility>

namespace gpuem::cuda {
namespace {

using kernels::Census;
using kernels::Kind;
using kernels::Segment;

/// Rows that will make one segment.
struct Group {
  Segment segment;
  int position;               // of its first row in the sorted order
  const std::uint32_t* mask;  // if they share one
};

/// The sorted order has these first, in the order of their runs.
std::vector<Group> shared_groups(std::span<const std::uint32_t> records, int columns) {
  const int words = mask_words(columns);
  std::vector<Group> groups;
  for (std::size_t at = 0; at < records.size(); at += 2 + words) {
    const std::uint32_t* mask = &records[at + 2];
    int observed = 0;
    for (int w = 0; w < words; ++w) observed += std::popcount(mask[w]);
    const Segment segment{.rows = static_cast<int>(records[at + 1]),
                          .width = observed,
                          .mask = mask[0],
                          .kind = observed == 0 ? Kind::kEmpty : Kind::kShared};
    groups.push_back({segment, static_cast<int>(records[at]), mask});
  }
  std::ranges::sort(groups, {}, &Group::position);
  int position = 0;
  for (Group& group : groups)
    group.position = std::exchange(position, position + group.segment.rows);
  return groups;
}

/// Rows whose blocks pad to the same order make one group.
void add_own_groups(std::vector<Group>& groups, const std::uint32_t* rows_by_observed,
                    int columns) {
  int position = groups.empty() ? 0 : groups.back().position + groups.back().segment.rows;
  for (int observed = 1; observed < columns; ++observed) {
    const auto rows = static_cast<int>(rows_by_observed[observed]);
    if (rows == 0) continue;
    const bool observed_side = kernels::on_observed_side(observed, columns);
    const Kind kind = observed_side ? Kind::kObservedSide : Kind::kMissingSide;
    const int capacity = kernels::block_capacity(observed_side ? observed : columns - observed);
    if (groups.empty() || groups.back().segment.kind != kind ||
        groups.back().segment.capacity != capacity) {
      const Segment segment{.width = observed_side ? capacity : columns,
                            .capacity = capacity,
                            .mask = ~0U >> (32 - std::min(columns, 32)),
                            .kind = kind};
      groups.push_back({segment, position, nullptr});
    }
    groups.back().segment.rows += rows;
    position += rows;
  }
}

/// The pattern's columns, observed first, and then each column's place among them.
void append_lists(std::vector<std::uint16_t>& lists, const Group& group, int columns) {
  const std::size_t start = lists.size();
  lists.resize(start + 2 * static_cast<std::size_t>(columns));
  int next[2] = {group.segment.width, 0};
  for (int column = 0; column < columns; ++column) {
    const int place = next[(group.mask[column / 32] >> (column % 32)) & 1U]++;
    lists[start + place] = column;
    lists[start + columns + column] = place;
  }
}

Chunk pack(const Table& table, int64_t first_row, Type precision, std::vector<Group> groups,
           const std::uint32_t* order, const Queue& queue) {
  std::ranges::sort(groups, {}, [](const Group& group) {
    return std::tuple(group.segment.kind, group.segment.width, group.segment.capacity,
                      group.position);
  });
  Chunk chunk{.slots = {.first_row = first_row, .values = {nullptr, precision == Type::kF32}}};
  std::vector<int> positions;
  std::vector<std::uint16_t> shared_lists;
  Segment end{};
  bool any_own = false;
  for (const Group& group : groups) {
    Segment& segment = chunk.segments.emplace_back(group.segment);
    positions.push_back(group.position);
    segment.values =
        std::exchange(end.values, end.values + int64_t{segment.slots()} * segment.width);
    segment.slot = std::exchange(end.slot, end.slot + segment.slots());
    segment.lists = end.lists;
    if (segment.kind == Kind::kShared) {
      append_lists(shared_lists, group, table.columns());
      end.lists = std::ssize(shared_lists);
    }
    end.lists += int64_t{segment.slots()} * segment.capacity;
    any_own |= segment.capacity > 0;
    chunk.slots.row_count += segment.rows;
  }

  Segment* segments = nullptr;
  int* device_positions = nullptr;
  chunk.memory.reserve(chunk.slots.values.data, end.values * size_of(precision));
  chunk.memory.reserve(chunk.slots.lists, end.lists);
  chunk.memory.reserve(chunk.slots.sizes, any_own ? end.slot : 0);
  chunk.memory.reserve(chunk.slots.rows, end.slot);
  chunk.memory.reserve(chunk.slots.slot_of_row, chunk.slots.row_count);
  chunk.memory.reserve(chunk.slots.weights, table.weights ? end.slot : 0);
  chunk.memory.reserve(segments, groups.size());
  chunk.memory.reserve(device_positions, groups.size());
  chunk.memory.allocate(queue);
  chunk.on_device = {segments, static_cast<int>(groups.size()), end.slot};
  queue.copy(segments, chunk.segments.data(), groups.size());
  queue.copy(device_positions, positions.data(), groups.size());
  queue.copy(chunk.slots.lists, shared_lists.data(), shared_lists.size());
  kernels::pack_rows(table, chunk.on_device, device_positions, order, chunk.slots, queue.stream());
  return chunk;
}

}  // namespace

Chunk group_rows(const Table& table, int64_t first_row, int rows, Type precision,
                 const Findings& findings, const Queue& queue) {
  const int columns = table.columns();
  const std::size_t words = mask_words(columns);
  kernels::Grouping grouping{.first_row = first_row, .rows = rows, .columns = columns};
  Census census{};
  std::vector<std::uint32_t> counts(Census::kOwn + columns);
  double* partials = nullptr;
  check(kernels::grouping_scratch_bytes(rows, grouping.scratch_bytes), "planning a sort");
  DeviceMemory memory;
  memory.reserve(grouping.masks, rows * words);
  for (std::uint32_t** array : {&grouping.keys, &grouping.order, &grouping.sorted_keys,
                                &grouping.sorted_order, &grouping.run_starts}) {
    memory.reserve(*array, rows);
  }
  memory.reserve(grouping.scratch, grouping.scratch_bytes);
  memory.reserve(census.counts, counts.size());
  memory.reserve(census.shared, kernels::most_shared_patterns(rows) * (2 + words));
  memory.reserve(partials, kernels::kMaskBlocks);
  memory.allocate(queue);

  queue.set_bytes(census.counts, 0, counts.size());
  kernels::find_masks(table, grouping, partials, findings.tally, findings.companions,
                      queue.stream());
  check(kernels::find_patterns(grouping, census, queue.stream()), "sorting the rows");
  queue.copy(counts.data(), census.counts, counts.size());
  queue.wait();
  std::vector<std::uint32_t> records(counts[Census::kShared] * (2 + words));
  queue.copy(records.data(), census.shared, records.size());
  queue.wait();
  const bool any_own = counts[Census::kShared] < counts[Census::kRuns];
  if (any_own)
    check(kernels::separate_own_rows(grouping, census, queue.stream()), "sorting the rows");

  std::vector<Group> groups = shared_groups(records, columns);
  add_own_groups(groups, &counts[Census::kOwn], columns);
  return pack(table, first_row, precision, std::move(groups),
              any_own ? grouping.order : grouping.sorted_order, queue);
}

}  // namespace gpuem::cuda
