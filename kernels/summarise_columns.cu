// Each column's summary, and the first infinite value.
//
// A thread owns one column and a share of the rows. Neighbouring threads take neighbouring columns
// or rows, whichever are closer in memory. Memory traffic bounds it.
#include <cstdlib>

#include "tables.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

/// Blocks take `width` columns, and there are `strips` of them down the rows.
struct Spread {
  explicit Spread(const Table& table) {
    constexpr int kEnoughBlocks = 1024;
    constexpr int kLeastRowsEach = 16;
    const bool row_major = std::abs(table.values.strides[1]) < std::abs(table.values.strides[0]);
    width = row_major ? ceil_div(table.columns(), ceil_div(table.columns(), 64)) : 1;
    groups = ceil_div(table.columns(), width);
    strips = blocks_for(table.rows() * width / kLeastRowsEach, ceil_div(kEnoughBlocks, groups));
  }

  int width;
  int groups;
  unsigned strips;
};

/// Merges the summaries of threads `width` apart into the first `width` threads.
__device__ ColumnSummary merge_block(ColumnSummary mine, int width) {
  __shared__ alignas(ColumnSummary) char memory[kThreads * sizeof(ColumnSummary)];
  auto* const shared = reinterpret_cast<ColumnSummary*>(memory);
  const int part = static_cast<int>(threadIdx.x) / width;
  for (int parts = kThreads / width; parts > 1; parts = ceil_div(parts, 2)) {
    const int kept = ceil_div(parts, 2);
    if (part >= kept && part < parts) shared[threadIdx.x] = mine;
    __syncthreads();
    if (part + kept < parts) mine.merge(shared[threadIdx.x + kept * width]);
  }
  return mine;
}

__global__ void __launch_bounds__(kThreads)
    summarise_kernel(Table table, int width, ColumnSummary* partials, Tally* tally) {
  constexpr int kAtOnce = 4;  // loads in flight
  const int parts = kThreads / width;
  const int part = static_cast<int>(threadIdx.x) / width;
  const int column = static_cast<int>(blockIdx.y * width + threadIdx.x % width);
  const bool live = part < parts && column < table.columns();
  const int64_t step = int64_t{gridDim.x} * parts;
  ColumnSums sums;
  int64_t infinite = kNowhere;
  for (int64_t first = blockIdx.x * parts + part; live && first < table.rows();
       first += kAtOnce * step) {
    double values[kAtOnce];
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      values[u] = first + u * step < table.rows() ? table.cell(first + u * step, column) : NAN;
    }
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      const int64_t row = first + u * step;
      if (isinf(values[u])) infinite = min(infinite, row * table.columns() + column);
      if (isfinite(values[u])) sums.add(values[u], table.weight(row));
    }
  }
  if (infinite != kNowhere) atomicMin(&tally->first_infinite_cell, infinite);
  const ColumnSummary summary = merge_block(sums.summary(), width);
  if (live && part == 0) partials[int64_t{column} * gridDim.x + blockIdx.x] = summary;
}

/// A block a column.
__global__ void __launch_bounds__(kThreads)
    merge_kernel(const ColumnSummary* partials, unsigned strips, ColumnSummary* columns) {
  ColumnSummary summary;
  for (unsigned i = threadIdx.x; i < strips; i += kThreads) {
    summary.merge(partials[int64_t{blockIdx.x} * strips + i]);
  }
  summary = merge_block(summary, 1);
  if (threadIdx.x == 0) columns[blockIdx.x] = summary;
}

}  // namespace

int64_t column_partials(const Table& table) {
  return int64_t{Spread(table).strips} * table.columns();
}

void summarise_columns(const Table& table, ColumnSummary* partials, ColumnSummary* columns,
                       Tally* tally, cudaStream_t stream) {
  const Spread spread(table);
  summarise_kernel<<<dim3(spread.strips, spread.groups), kThreads, 0, stream>>>(table, spread.width,
                                                                                partials, tally);
  merge_kernel<<<table.columns(), kThreads, 0, stream>>>(partials, spread.strips, columns);
}

}  // namespace gpuem::kernels
