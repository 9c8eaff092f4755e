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
  /// the log-density at the mean. `scratch` is 32 doubles of shared memory, aligned to 16 bytes.
  __device__ __forceinline__ double factor(const double* covariance, double* scratch) const {
    int* const order = reinterpret_cast<int*>(scratch);
    order[place(lane_id())] = lane_id();
    __syncwarp();
    Column column{covariance + min(order[lane_id()], columns_ - 1), scratch};
    if (columns_ <= kStep) {
      start<kStep>(column);
    } else if (columns_ <= 2 * kStep) {
      start<2 * kStep>(column);
    } else {
      start<kWarp>(column);
    }
    __syncwarp();
    return -0.5 * (warp_sum(log(column.variance)) + observed_ * kLog2Pi);
  }

  /// An entry of the inverse Cholesky factor of the observed block, or 0 outside it.
  [[nodiscard]] __device__ __forceinline__ double whitener(int i, int j) const {
    return j <= i && i < observed_ ? matrix_[triangle(i) + j] : 0.0;
  }

  /// For a missing column i: its slope on the observed column j, or for j = i its residual
  /// variance.
  [[nodiscard]] __device__ __forceinline__ double conditional(int i, int j) const {
    return j == i ? matrix_[triangle(i) + j] : -matrix_[triangle(i) + j];
  }

  /// Extends packed moments of the observed columns to the missing ones.
  __device__ void complete(double* moments) const {
    const int missing = columns_ - observed_;
    constexpr int kAtOnce = 4;
    const int lane = min(lane_id(), observed_);
    for (int first = observed_; first < columns_; first += kAtOnce) {
      double sums[kAtOnce] = {};
#pragma unroll 2
      for (int l = 0; l < observed_; ++l) {
        const double moment = moments[packed(l + 1, lane)];
#pragma unroll
        for (int u = 0; u < kAtOnce; ++u) {
          sums[u] -= matrix_[triangle(min(first + u, columns_ - 1)) + l] * moment;
        }
      }
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        if (first + u < columns_ && lane == lane_id())
          moments[triangle(first + u + 1) + lane] = sums[u];
      }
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
  static constexpr int kStep = 8;

  /// A lane's column during the elimination.
  struct Column {
    const double* source;
    double* scratch;
    double scale = 1;  // of the entries, which spares clearing them when the column is the pivot
    double variance = 1;
  };

  template <int kRows>
  __device__ __forceinline__ void start(Column& column) const {
    const int* const order = reinterpret_cast<int*>(column.scratch);
    double entries[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i)
      entries[i] = i < columns_ ? column.source[order[i] * columns_] : 0.0;
    eliminate<kRows>(entries, 0, column);
  }

  /// `entries` has the rows from `pivot` on, at most kRows of them. Each step moves them up by one,
  /// so that they stay in registers without unrolling the steps.
  template <int kRows>
  __device__ __forceinline__ void eliminate(double* entries, int pivot, Column& column) const {
    const int j = lane_id();
    for (; pivot < observed_ && columns_ - pivot > kRows - kStep; ++pivot) {
      __syncwarp();
      column.scratch[(j - pivot) & (kWarp - 1)] = entries[0];
      __syncwarp();
      const double variance = column.scratch[0];
      const double inverse = reciprocal(variance);
      const double multiple = j == pivot ? 0.0 : entries[0] * inverse;
      const double unit_row = j == pivot ? 1.0 : entries[0] * column.scale;
      if (j <= pivot) matrix_[triangle(pivot) + j] = unit_row * rsqrt(variance);
      if (j == pivot) column = {column.source, column.scratch, -inverse, variance};
#pragma unroll
      for (int i = 0; i < kRows; i += 2) {
        const double2 pair = *reinterpret_cast<const double2*>(column.scratch + i);
        if (i > 0) entries[i - 1] = entries[i] - pair.x * multiple;
        entries[i] = entries[i + 1] - pair.y * multiple;
      }
    }
    if constexpr (kRows > kStep) {
      if (pivot < observed_) return eliminate<kRows - kStep>(entries, pivot, column);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (j <= pivot + i && pivot + i < columns_)
        matrix_[triangle(pivot + i) + j] = entries[i] * column.scale;
    }
  }

  double* matrix_;
  std::uint32_t mask_;
  int columns_;
  int observed_;
};

}  // namespace gpuem::kernels
