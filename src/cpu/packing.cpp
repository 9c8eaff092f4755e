#include "cpu/packing.hpp"

#include <cmath>
#include <utility>

namespace gpuem::cpu {
namespace {

/// Counts each group's rows. Returns, for each chunk and group, the rows in earlier chunks.
Buffer<int64_t> count_rows(const Chunks& chunks, Grouping& grouping, Team& team) {
  Buffer<Group>& groups = grouping.groups.list;
  const int64_t count = std::ssize(groups);
  Buffer<int64_t> earlier(chunks.count * count, 0);
  team.run(chunks.count, 10.0 * chunks.rows, [&](int64_t chunk, int) {
    for (int64_t row = chunks.first(chunk), last = chunks.last(chunk); row < last; ++row) {
      ++earlier[chunk * count + grouping.group_of_row[row]];
    }
  });
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    for (int64_t g = 0; g < count; ++g) {
      groups[g].rows += std::exchange(earlier[chunk * count + g], groups[g].rows);
    }
  }
  return earlier;
}

/// Gives each group its place in the arrays, and zeroes what kernels read past the groups' ends.
template <class T>
void allocate(Layout<T>& layout, bool weighted) {
  constexpr int64_t kCacheLine = 64 / sizeof(T);
  int64_t rows = 0;
  int64_t values = 0;
  int64_t columns = std::ssize(layout.groups.column_lists);
  for (Group& group : layout.groups.list) {
    group.first_row = rows;
    group.first_value = values;
    if (group.route != Route::kShared) group.first_column = columns;
    rows += group.rows;
    values += round_up(group.rows * group.width(), kCacheLine);
    columns += group.rows * group.block_order();
  }
  layout.origins.resize(rows);
  layout.groups.column_lists.resize(columns + kTileRows<T>);
  std::fill_n(&layout.groups.column_lists[columns], kTileRows<T>, 0);
  layout.values.resize(values + kTileRows<T>);
  std::fill_n(&layout.values[values], kTileRows<T>, 0);
  for (const Group& group : layout.groups.list) {
    const int64_t end = group.first_value + group.rows * group.width();
    std::fill_n(&layout.values[end], round_up(end, kCacheLine) - end, 0);
  }
  if (!weighted) return;
  layout.weights.resize(rows + kMostLanes);
  std::fill_n(&layout.weights[rows], kMostLanes, 0);
}

/// `listed` is room for the row's columns.
template <class T>
void write_row(const double* cells, const Group& group, int64_t row, Layout<T>& layout,
               Column* listed) {
  const Address at = layout.address(group, row);
  T* values = &layout.values[at.value];
  const Column* held = layout.groups.pattern(group);
  if (group.route != Route::kShared) {
    const bool list_gaps = group.route == Route::kMissingSide;
    for (int j = 0, count = 0; j < layout.groups.columns; ++j) {
      listed[count] = static_cast<Column>(j);
      count += static_cast<int>(std::isnan(cells[j]) == list_gaps);
    }
    for (int j = 0; j < group.block_order(); ++j) {
      layout.groups.column_lists[at.column + j * at.stride] = listed[j];
    }
    held = listed;
  }
  if (group.route == Route::kMissingSide) {
    for (int j = 0; j < group.width(); ++j) values[j * at.stride] = static_cast<T>(cells[j]);
    for (int j = 0; j < group.gaps; ++j) values[listed[j] * at.stride] = 0;
  } else if (group.observed > 0) {
    // Writing a short row's last value again costs less than a loop whose end is a surprise.
    constexpr int kShortRow = 8;
    const int turns = std::max(group.observed, std::min(layout.groups.columns, kShortRow));
    for (int turn = 0; turn < turns; ++turn) {
      const int j = std::min(turn, group.observed - 1);
      values[j * at.stride] = static_cast<T>(cells[held[j]]);
    }
  }
}

}  // namespace

template <class T>
Layout<T> pack_rows(const Table& table, Grouping grouping, bool weighted, Team& team) {
  const int columns = table.columns();
  const int64_t groups = std::ssize(grouping.groups.list);
  // The counts, one for each chunk and group, take no more room than the rows' numbers.
  const Chunks chunks =
      Chunks::of(table.rows(), columns, std::min<int64_t>(256, table.rows() / groups));
  Buffer<int64_t> next = count_rows(chunks, grouping, team);
  Layout<T> layout{.groups = std::move(grouping.groups)};
  allocate(layout, weighted);

  const int step = rows_per_reading(columns);
  team.run(chunks.count, 20.0 * table.values.size(), [&](int64_t chunk, int) {
    Buffer<double> cells(int64_t{step} * columns);
    Buffer<Column> listed(columns);
    const int64_t last = chunks.last(chunk);
    for (int64_t first = chunks.first(chunk); first < last; first += step) {
      const auto rows = static_cast<int>(std::min<int64_t>(step, last - first));
      read_rows(table, first, rows, cells.data());
      for (int i = 0; i < rows; ++i) {
        const std::uint32_t number = grouping.group_of_row[first + i];
        const Group& group = layout.groups.list[number];
        const int64_t row = next[chunk * groups + number]++;
        write_row(&cells[i * columns], group, row, layout, listed.data());
        layout.origins[group.first_row + row] = first + i;
        if (weighted) layout.weights[group.first_row + row] = table.weight(first + i);
      }
    }
  });
  std::erase_if(layout.groups.list, [](const Group& group) { return group.rows == 0; });
  return layout;
}

template Layout<float> pack_rows(const Table&, Grouping, bool, Team&);
template Layout<double> pack_rows(const Table&, Grouping, bool, Team&);

}  // namespace gpuem::cpu
