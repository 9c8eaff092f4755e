// Each row's mask and sorting key, the counts of usable rows, and the columns seen together.
//
// A thread owns a row, but a block reads its rows in the order of their memory, which bounds it.
#include "cells.cuh"
#include "pass.hpp"
#include "tables.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

/// The key of a one-word mask is the mask. Longer ones are hashed: two patterns that collide are
/// interleaved by the sort, and are then merely shared less.
__device__ std::uint32_t extend_key(std::uint32_t key, std::uint32_t word) {
  key *= 0x9e3779b1U;
  key = (key ^ (key >> 15U)) * 0x85ebca6bU;
  return (key ^ (key >> 13U)) + word;
}

/// One word of the mask of row `first + threadIdx.x`, found by the whole block for its `rows`.
__device__ std::uint32_t mask_word(const Table& table, int64_t first, int rows, int word) {
  __shared__ std::uint32_t masks[kThreads];
  const int width = min(32, table.columns() - 32 * word);
  masks[threadIdx.x] = kAllLanes >> (32 - width);
  __syncthreads();
  copy_cells(
      table.values, rows, width,
      [&](int row, int bit) { return table.cell(first + row, 32 * word + bit); },
      [&](int row, int bit, double value) {
        if (isnan(value)) atomicAnd(masks + row, ~(1U << bit));
      });
  __syncthreads();
  return masks[threadIdx.x];
}

__global__ void __launch_bounds__(kThreads)
    mask_kernel(Table table, Grouping grouping, double* partials, Tally* tally) {
  const int words = mask_words(grouping.columns);
  double weight_sum = 0;
  double usable = 0;  // counts are exact in f64, and can then use the same sum
  double weighted = 0;
  double gaps = 0;
  for_each(round_up(grouping.rows, kThreads), [&](int64_t i) {
    const int64_t row = grouping.first_row + i;
    const auto rows = min(kThreads, static_cast<int>(grouping.rows - (i - threadIdx.x)));
    std::uint32_t key = 0;
    int observed = 0;
    for (int w = 0; w < words; ++w) {
      const std::uint32_t word = mask_word(table, row - threadIdx.x, rows, w);
      if (i < grouping.rows) grouping.masks[i * words + w] = word;
      key = extend_key(key, word);
      observed += __popc(word);
    }
    if (i >= grouping.rows) return;
    grouping.keys[i] = key;
    grouping.order[i] = static_cast<std::uint32_t>(i);
    const double weight = table.weight(row);
    if (!is_valid_weight(weight)) atomicMin(&tally->first_invalid_weight, row);
    gaps += grouping.columns - observed;
    weighted += weight > 0 ? 1 : 0;
    usable += weight > 0 && observed > 0 ? 1 : 0;
    weight_sum += observed > 0 ? weight : 0;
  });
  const auto count = [](unsigned long long& total, double mine) {
    const double sum = block_sum(mine);
    if (threadIdx.x == 0) atomicAdd(&total, static_cast<unsigned long long>(sum));
  };
  count(tally->usable_rows, usable);
  count(tally->weighted_rows, weighted);
  count(tally->gaps, gaps);
  weight_sum = block_sum(weight_sum);
  if (threadIdx.x == 0) partials[blockIdx.x] = weight_sum;
}

/// A thread owns one word of one column's companions, and every `shares`-th row. Most tables fill
/// the word within a few rows.
__global__ void companions_kernel(Table table, Grouping grouping, int shares,
                                  std::uint32_t* companions) {
  const int words = mask_words(grouping.columns);
  const int cells = grouping.columns * words;
  for_each(int64_t{cells} * shares, [&](int64_t index) {
    const auto cell = static_cast<int>(index % cells);
    const int column = cell / words;
    const int w = cell % words;
    const std::uint32_t all = kAllLanes >> (32 - min(32, grouping.columns - 32 * w));
    std::uint32_t seen = 0;
    for (int64_t i = index / cells; i < grouping.rows && seen != all; i += shares) {
      const std::uint32_t* const mask = grouping.masks + i * words;
      const bool has = ((mask[column / 32] >> (column % 32)) & 1U) != 0;
      if (has && table.weight(grouping.first_row + i) > 0) seen |= mask[w];
    }
    if ((seen & ~__ldcg(companions + cell)) != 0) atomicOr(companions + cell, seen);
  });
}

}  // namespace

void find_masks(const Table& table, const Grouping& grouping, double* partials, Tally* tally,
                std::uint32_t* companions, cudaStream_t stream) {
  const unsigned blocks = blocks_for(grouping.rows, kMaskBlocks);
  mask_kernel<<<blocks, kThreads, 0, stream>>>(table, grouping, partials, tally);
  add_partials(partials, static_cast<int>(blocks), 1, 1, &tally->weight, &tally->weight, stream);
  constexpr int kEnoughThreads = 1 << 17;
  const int cells = grouping.columns * mask_words(grouping.columns);
  const int shares = std::min(ceil_div(kEnoughThreads, cells), ceil_div(grouping.rows, 16));
  companions_kernel<<<blocks_for(int64_t{cells} * shares), kThreads, 0, stream>>>(
      table, grouping, shares, companions);
}

}  // namespace gpuem::kernels
