// Loops and sums over the threads of a warp, a block or a grid.
#pragma once

#include <algorithm>
#include <cstdint>

#include "portable.hpp"

namespace gpuem::kernels {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;

/// The block size of kernels that have no reason for another.
inline constexpr int kThreads = 256;

__device__ __forceinline__ int lane_id() { return static_cast<int>(threadIdx.x) % kWarp; }
__device__ __forceinline__ int warp_id() { return static_cast<int>(threadIdx.x) / kWarp; }

/// The grid for `for_each`.
inline unsigned blocks_for(int64_t count, int64_t most = 1 << 20) {
  return static_cast<unsigned>(std::clamp<int64_t>(ceil_div<int64_t>(count, kThreads), 1, most));
}

/// The divisions of the rows that fill a GPU which holds `resident` blocks at once, if there are
/// `blocks` for a division.
inline int filling_divisions(int blocks, int resident) {
  for (int waves = 1;; ++waves) {
    const int divisions = waves * resident / blocks;
    if (8 * divisions * blocks >= 7 * waves * resident) return divisions;
  }
}

/// Spreads `body(index)` over the grid's x axis.
template <class Body>
__device__ __forceinline__ void for_each(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

/// Spreads `body(matrix, i, j)` over the entries of `count` square matrices, with i the fastest.
template <class Body>
__device__ __forceinline__ void for_each_entry(int64_t count, int order, Body body) {
  for_each(count * order * order, [&](int64_t index) {
    const int64_t matrix = index / (order * order);
    const auto entry = static_cast<int>(index - matrix * order * order);
    body(matrix, entry % order, entry / order);
  });
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  for (int gap = kWarp / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(kAllLanes, value, gap);
  return value;
}

/// The sum over a block of whole warps, in a fixed order, for every thread.
__device__ __forceinline__ double block_sum(double value) {
  __shared__ double warps[kWarp];
  value = warp_sum(value);
  __syncthreads();
  if (lane_id() == 0) warps[warp_id()] = value;
  __syncthreads();
  return warp_sum(lane_id() * kWarp < blockDim.x ? warps[lane_id()] : 0.0);
}

}  // namespace gpuem::kernels
