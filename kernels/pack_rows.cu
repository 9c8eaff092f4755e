// Copies rows from the caller's table into their slots, and back.
//
// A thread owns a row, in the order of the side that is written. The gathers from the other side
// bound it.
#include "tables.hpp"
#include "tiles.cuh"

namespace gpuem::kernels {
namespace {

__device__ int64_t own_list(const Segment& segment, int row) {
  return segment.lists + int64_t{row} * segment.capacity;
}

/// Where value i of a row lies.
__device__ int64_t value_at(const Segment& segment, int row, int i) {
  return segment.kind == Kind::kObservedSide ? segment.values + int64_t{row} * segment.width + i
                                             : tiled(segment, row, i);
}

__device__ void pack_row(const Table& table, int64_t source, const Segment& segment, int row,
                         const Slots& slots) {
  constexpr int kAtOnce = 8;  // loads in flight, which the stores would otherwise hold back
  const bool missing_side = segment.kind == Kind::kMissingSide;
  int stored = 0;
  int listed = 0;
  for (int first = 0; first < table.columns(); first += kAtOnce) {
    double values[kAtOnce];
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u)
      values[u] = table.cell(source, min(first + u, table.columns() - 1));
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (first + u >= table.columns()) break;
      const bool gap = isnan(values[u]);
      if (!gap) {
        slots.values.store(value_at(segment, row, stored++), values[u]);
      } else if (missing_side) {
        store_gap(slots.values, tiled(segment, row, stored++),
                  row % kTileRows * segment.capacity + listed);
      }
      if (segment.capacity > 0 && gap == missing_side) {
        slots.lists[own_list(segment, row) + listed++] = first + u;
      }
    }
  }
  if (segment.capacity == 0) return;
  slots.sizes[segment.slot + row] = listed;
  while (listed < segment.capacity) slots.lists[own_list(segment, row) + listed++] = 0;
}

__global__ void pack_kernel(Table table, Segments all, const int* positions,
                            const std::uint32_t* order, Slots slots) {
  for_each(all.slots, [&](int64_t slot) {
    const Segment& found = segment_of(all.segments, all.count, static_cast<int>(slot));
    const Segment segment = found;
    const auto row = static_cast<int>(slot - segment.slot);
    const bool live = row < segment.rows;
    const std::uint32_t source =
        live ? order[positions[&found - all.segments] + row] : kPaddingSlot;
    slots.rows[slot] = source;
    if (live) slots.slot_of_row[source] = static_cast<int>(slot);
    if (slots.weights != nullptr) {
      slots.weights[slot] = live ? table.weight(slots.first_row + source) : 0.0;
    }
    if (live) return pack_row(table, slots.first_row + source, segment, row, slots);
    for (int i = 0; i < segment.width; ++i) slots.values.store(value_at(segment, row, i), 0);
  });
}

__global__ void unpack_kernel(Segments all, Slots slots, Selection selection, Array values,
                              Array weights) {
  for_each(slots.row_count / selection.stride + 2, [&](int64_t index) {
    const int64_t target = slots.first_row / selection.stride + index;
    const int64_t source = selection.row(target) - slots.first_row;
    if (target >= selection.count || source < 0 || source >= slots.row_count) return;
    const int slot = slots.slot_of_row[source];
    const Segment segment = segment_of(all.segments, all.count, slot);
    const int row = slot - segment.slot;
    const bool all_columns =
        segment.width == values.shape[1] && segment.kind != Kind::kObservedSide;
    const int count = segment.kind == Kind::kObservedSide ? slots.sizes[slot] : segment.width;
    const std::uint16_t* const list = slots.lists + own_list(segment, row);
    for (int column = 0, i = 0; column < values.shape[1]; ++column) {
      const bool stored = all_columns || (i < count && list[i] == column);
      const double value = stored ? slots.values.load(value_at(segment, row, i++)) : NAN;
      values.store(values.offset(target, column), value);
    }
    if (!weights) return;
    const double weight = slots.weights == nullptr ? 1.0 : slots.weights[slot];
    weights.store(weights.offset(target), segment.kind == Kind::kEmpty ? 0.0 : weight);
  });
}

}  // namespace

void pack_rows(const Table& table, const Segments& segments, const int* positions,
               const std::uint32_t* order, const Slots& slots, cudaStream_t stream) {
  pack_kernel<<<blocks_for(segments.slots), kThreads, 0, stream>>>(table, segments, positions,
                                                                   order, slots);
}

void unpack_rows(const Segments& segments, const Slots& slots, const Selection& selection,
                 const Array& values, const Array& weights, cudaStream_t stream) {
  unpack_kernel<<<blocks_for(slots.row_count / selection.stride + 2), kThreads, 0, stream>>>(
      segments, slots, selection, values, weights);
}

}  // namespace gpuem::kernels
