// How a block goes through the cells of kThreads rows of a caller's array in the order of its
// memory.
#pragma once

#include <cstdlib>

#include "array.hpp"
#include "threads.cuh"

namespace gpuem::kernels {

/// For the cells of `rows` rows, at most kThreads, and `width` columns, at most 32, calls
/// `put(row, column, get(row, column))`. Several `get`s are in flight at once.
template <class Get, class Put>
__device__ __forceinline__ void copy_cells(const Array& array, int rows, int width, Get get,
                                           Put put) {
  constexpr int kAtOnce = 8;
  const bool row_major = std::abs(array.strides[1]) < std::abs(array.strides[0]);
  const int inverse = ceil_div(1 << 18, width);  // divides any cell's number exactly
  for (int turn = 0; turn < width; turn += kAtOnce) {
    int row[kAtOnce];
    int column[kAtOnce];
    double values[kAtOnce];
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      const int thread = static_cast<int>(threadIdx.x);
      const int cell = min(turn + u, width - 1) * kThreads + thread;
      row[u] = row_major ? cell * inverse >> 18 : thread;
      column[u] = row_major ? cell - row[u] * width : turn + u;
      if (turn + u >= width) row[u] = rows;
      if (row[u] < rows) values[u] = get(row[u], column[u]);
    }
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (row[u] < rows) put(row[u], column[u], values[u]);
    }
  }
}

}  // namespace gpuem::kernels
