// The algebra of one pattern and component of a narrow table, by one warp in shared memory.
#pragma once

#include "layout.hpp"
#include "maths.cuh"
#include "threads.cuh"

namespace gpuem::kernels {

/// Columns are put in the pattern's order: the observed ones, then the missing ones. Lane j looks
/// after column j.
class WarpPattern {
 public:
  /// `matrix` has room for a packed triangle of order `columns`.
  __device__ WarpPattern(double* matrix, std::uint32_t mask, int columns)
      : matrix_(matrix), mask_(mask), columns_(columns) {
    observed_ = __popc(mask);
  }

  /// Where the table's column stands in the pattern's order.
  [[nodiscard]] __device__ int place(int column) const {
    const int before = __popc(mask_ & ((1U << column) - 1));
    return ((mask_ >> column) & 1U) != 0 ? before : observed_ + column - before;
  }

  /// Eliminates the observed columns. That leaves in the matrix their whitener, below it minus the
  /// slopes of the missing columns on them, and beside those the conditional covariance. Returns
  /// the log-density at the mean.
  __device__ double factor(const double* covariance) const {
    const int j = lane_id();
    if (j < columns_) {
#pragma unroll 8
      for (int i = 0; i < columns_; ++i) {
        const double entry = covariance[i * columns_ + j];
        if (place(i) >= place(j)) matrix_[triangle(place(i)) + place(j)] = entry;
      }
    }
    __syncwarp();
    for (int pivot = 0; pivot < observed_; ++pivot) eliminate(pivot);
    const double variance = j < observed_ ? matrix_[packed(j, j)] : 1.0;
    const double scale = rsqrt(variance);
    for (int i = 0; i < observed_; ++i) {
      const double row_scale = __shfl_sync(kAllLanes, scale, i);
      if (j <= i) matrix_[triangle(i) + j] = j == i ? scale : matrix_[triangle(i) + j] * row_scale;
    }
    __syncwarp();
    return -0.5 * (warp_sum(log(variance)) + observed_ * kLog2Pi);
  }

  /// An entry of the inverse Cholesky factor of the observed block, or 0 outside it.
  [[nodiscard]] __device__ __forceinline__ double whitener(int i, int j) const {
    return j <= i && i < observed_ ? matrix_[triangle(i) + j] : 0.0;
  }

  /// Extends packed moments of the observed columns to the missing ones.
  __device__ void complete(double* moments) const {
    const int missing = columns_ - observed_;
    for (int e = lane_id(); e < missing * (observed_ + 1); e += kWarp) {
      const int i = observed_ + e / (observed_ + 1);
      const int j = e % (observed_ + 1);
      double sum = 0;
#pragma unroll 4
      for (int l = 0; l < observed_; ++l)
        sum -= matrix_[triangle(i) + l] * moments[packed(l + 1, j)];
      moments[triangle(i + 1) + j] = sum;
    }
    __syncwarp();
    for (int e = lane_id(); e < missing * missing; e += kWarp) {
      const int i = observed_ + e / missing;
      const int j = observed_ + e % missing;
      if (j > i) continue;
      double sum = moments[0] * matrix_[triangle(i) + j];
#pragma unroll 4
      for (int l = 0; l < observed_; ++l) {
        sum -= moments[triangle(i + 1) + l + 1] * matrix_[triangle(j) + l];
      }
      moments[triangle(i + 1) + j + 1] = sum;
    }
    __syncwarp();
  }

  /// Calls `emit(cell, value)` for each of the completed moments, in the table's column order. A
  /// cell always falls to the same lane.
  template <class Emit>
  __device__ void report(const double* moments, Emit emit) const {
    const int j = lane_id();
    if (j == 0) emit(0, moments[0]);
    if (j >= columns_) return;
    emit(triangle(j + 1), moments[triangle(place(j) + 1)]);
    for (int i = 0; i < columns_; ++i) {
      if (i >= j) emit(triangle(i + 1) + j + 1, moments[packed(place(i) + 1, place(j) + 1)]);
    }
  }

 private:
  __device__ __forceinline__ void eliminate(int pivot) const {
    constexpr int kAtOnce = 4;  // rows in flight, as the compiler cannot tell that they differ
    const int j = lane_id();
    const double entry = j < columns_ ? matrix_[packed(j, pivot)] : 0.0;
    const double multiple = entry * reciprocal(__shfl_sync(kAllLanes, entry, pivot));
    const double own = j == pivot ? 1.0 : entry;
    __syncwarp();
    for (int first = pivot + 1; first < columns_; first += kAtOnce) {
      double updated[kAtOnce];
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        const int i = first + u;
        const double old = j <= i && i < columns_ && j != pivot ? matrix_[triangle(i) + j] : 0.0;
        updated[u] = old - __shfl_sync(kAllLanes, multiple, i) * own;
      }
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        if (j <= first + u && first + u < columns_) matrix_[triangle(first + u) + j] = updated[u];
      }
    }
    __syncwarp();
  }

  double* matrix_;
  std::uint32_t mask_;
  int columns_;
  int observed_;
};

}  // namespace gpuem::kernels
