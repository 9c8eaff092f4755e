// A row of many columns that a block of threads shares, for score_table.cu. Every thread makes
// every call, and gets the same results.
#pragma once

#include "layout.hpp"
#include "raw_cells.cuh"
#include "threads.cuh"

namespace gpuem::kernels {

/// The row's values and the list of its columns. `kShared` says where the block's scratch is.
template <bool kShared>
class BlockRow {
 public:
  static constexpr bool kWholeBlock = true;
  static constexpr bool kFills = true;

  /// In doubles.
  static GPUEM_HOST_DEVICE int scratch_size(int columns) { return columns + ceil_div(columns, 2); }

  __device__ __forceinline__ BlockRow(const Scoring& scoring, int64_t row)
      : mixture_(scoring.factored()), columns_(mixture_.columns) {
    extern __shared__ double shared[];
    values_ = kShared ? shared : scoring.workspace + blockIdx.x * scoring.launch.scratch;
    order_ = reinterpret_cast<int*>(values_ + columns_);
    __syncthreads();  // the last row is done with the scratch
    share(columns_, [&](int j) {
      values_[j] = scoring.table.cell(row, j);
      bad_ |= record_if_bad(values_[j], row * columns_ + j, scoring.first_bad);
    });
    bad_ = __syncthreads_or(static_cast<int>(bad_)) != 0;
    list_columns();
    __syncthreads();
    share(gaps(), [&](int a) { values_[gap_columns()[a]] = 0; });
  }

  [[nodiscard]] __device__ __forceinline__ bool bad() const { return bad_; }
  [[nodiscard]] __device__ __forceinline__ int observed() const { return observed_; }

  template <class Visit>
  __device__ __forceinline__ void for_each_completed(Visit visit) const {
    __syncthreads();
    share(columns_, [&](int j) { visit(j, values_[j]); });
  }

 protected:
  /// Spreads `body(index)` over the block.
  template <class Body>
  static __device__ __forceinline__ void share(int count, Body body) {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
      body(i);
  }

  /// The log-density, from each thread's share of the squared distance and log-determinant.
  [[nodiscard]] __device__ __forceinline__ double total(double terms) const {
    return normal_log_density(blockDim.x == kWarp ? warp_sum(terms) : block_sum(terms), observed_);
  }

  [[nodiscard]] __device__ __forceinline__ int gaps() const { return columns_ - observed_; }
  [[nodiscard]] __device__ __forceinline__ const int* gap_columns() const {
    return order_ + observed_;
  }

  FactoredMixture mixture_;
  int columns_;
  int observed_ = 0;
  double* values_;  // at a gap, the fills so far
  int* order_;      // the observed columns, and then the others

 private:
  /// Every warp counts, and the first one writes.
  __device__ __forceinline__ void list_columns() {
    for (int first = 0; first < columns_; first += kWarp) {
      const int j = first + lane_id();
      const bool seen = j < columns_ && !isnan(values_[j]);
      const unsigned lanes = __ballot_sync(kAllLanes, static_cast<int>(seen));
      const int before = observed_ + __popc(lanes & ((1U << lane_id()) - 1));
      if (warp_id() == 0 && j < columns_) order_[seen ? before : columns_ - 1 - (j - before)] = j;
      observed_ += __popc(lanes);
    }
  }

  bool bad_ = false;
};

template <bool kShared>
class DiagonalRow : public BlockRow<kShared> {
  using Row = BlockRow<kShared>;
  using Row::gap_columns, Row::mixture_, Row::share, Row::values_;

 public:
  using Row::Row;

  [[nodiscard]] __device__ __forceinline__ double log_density(int k) const {
    double terms = 0;
    share(this->observed_, [&](int a) {
      const int j = this->order_[a];
      const double whitened =
          (values_[j] - mixture_.mean(k)[j]) * mixture_.inverse_deviations(k)[j];
      terms += whitened * whitened + mixture_.log_variances(k)[j];
    });
    return this->total(terms);
  }

  __device__ __forceinline__ void add_fills(int k, double responsibility) {
    share(this->gaps(), [&](int a) {
      values_[gap_columns()[a]] += responsibility * mixture_.mean(k)[gap_columns()[a]];
    });
  }
};

/// Factors the smaller of two blocks: the covariance at the row's values, or the precision P at its
/// gaps m. With the second, z[m] = -P[m, m] \ (Pz)[m] completes the centred row, which is whitened.
template <bool kShared>
class MatrixRow : public BlockRow<kShared> {
  using Row = BlockRow<kShared>;
  using Row::columns_, Row::gap_columns, Row::gaps, Row::mixture_, Row::observed_, Row::order_,
      Row::share, Row::values_;

 public:
  static GPUEM_HOST_DEVICE int scratch_size(int columns) {
    return Row::scratch_size(columns) + columns + triangle(columns / 2 + 1);
  }

  __device__ __forceinline__ MatrixRow(const Scoring& scoring, int64_t row)
      : Row(scoring, row),
        observed_side_(observed_ <= gaps()),
        size_(observed_side_ ? observed_ : gaps()),
        block_(observed_side_ ? order_ : gap_columns()),
        z_(values_ + Row::scratch_size(columns_)),
        system_(z_ + columns_) {}

  [[nodiscard]] __device__ __forceinline__ double log_density(int k) const {
    factor(k);
    double terms = 0;
    share(size_, [&](int a) { terms += log(entry(a + 1, a + 1)); });
    if (threadIdx.x == 0) terms += observed_side_ ? -entry(0, 0) : mixture_.log_determinant(k);
    if (observed_side_) return this->total(terms);
    solve();
    const double* const whitener = mixture_.whitener(k);
    share(columns_, [&](int i) {
      double whitened = 0;
#pragma unroll 8
      for (int j = 0; j <= i; ++j) whitened += whitener[j * columns_ + i] * z_[j];
      terms += whitened * whitened;
    });
    return this->total(terms);
  }

  __device__ __forceinline__ void add_fills(int k, double responsibility) {
    factor(k);
    solve();
    const double* const covariance = mixture_.covariance(k);
    share(gaps(), [&](int a) {
      const int j = gap_columns()[a];
      double shift = z_[j];
      for (int b = 0; observed_side_ && b < observed_; ++b)
        shift -= covariance[order_[b] * columns_ + j] * z_[order_[b]];
      values_[j] += responsibility * (mixture_.mean(k)[j] + shift);
    });
  }

 private:
  /// Of a packed lower triangle, whose column 0 is the right-hand side and the rest the block.
  [[nodiscard]] __device__ __forceinline__ double& entry(int i, int j) const {
    return system_[triangle(i) + j];
  }

  /// Spreads `body(i, j)` over the first `rows` rows of the triangle.
  template <class Body>
  static __device__ __forceinline__ void share_triangle(int rows, Body body) {
    share(triangle(rows), [&](int at) {
      const auto twice = static_cast<float>(2 * at + 2);
      auto i = static_cast<int>(twice * rsqrtf(twice));  // the entry's row, or the next
      if (triangle(i) > at) --i;
      body(i, at - triangle(i));
    });
  }

  /// Fills z and the system.
  __device__ __forceinline__ void gather(int k) const {
    const double* const matrix = observed_side_ ? mixture_.covariance(k) : mixture_.precision(k);
    __syncthreads();  // the last component is done with both
    share(columns_, [&](int a) {
      const int j = order_[a];
      z_[j] = a < observed_ ? values_[j] - mixture_.mean(k)[j] : 0.0;
    });
    __syncthreads();
    share_triangle(size_ + 1, [&](int i, int j) {
      if (j > 0) {
        entry(i, j) = matrix[block_[i - 1] * columns_ + block_[j - 1]];
      } else if (i == 0 || observed_side_) {
        entry(i, 0) = i == 0 ? 0.0 : z_[block_[i - 1]];
      }
    });
    if (observed_side_) return;
    for (int a = warp_id(); a < size_; a += static_cast<int>(blockDim.x) / kWarp) {
      double product = 0;
      for (int j = lane_id(); j < columns_; j += kWarp)
        product += matrix[block_[a] * columns_ + j] * z_[j];
      product = warp_sum(product);
      if (lane_id() == 0) entry(a + 1, 0) = product;
    }
  }

  /// Eliminates from the last row up, so that what is left is always the start of the triangle.
  /// The corner ends as minus the right-hand side's squared distance.
  __device__ __forceinline__ void factor(int k) const {
    gather(k);
    __syncthreads();
    for (int p = size_; p > 0; --p) {
      const double inverse = reciprocal(entry(p, p));
      share_triangle(p, [&](int i, int j) { entry(i, j) -= entry(p, i) * inverse * entry(p, j); });
      __syncthreads();
    }
  }

  /// After `factor`, puts minus the solution into z at the block's columns.
  __device__ __forceinline__ void solve() const {
    for (int p = 1; p <= size_; ++p) {
      const double solution = entry(p, 0) * reciprocal(entry(p, p));
      if (threadIdx.x == 0) z_[block_[p - 1]] = -solution;
      share(size_ - p, [&](int a) { entry(p + 1 + a, 0) -= entry(p + 1 + a, p) * solution; });
      __syncthreads();
    }
  }

  bool observed_side_;
  int size_;
  const int* block_;  // its columns
  double* z_;
  double* system_;
};

}  // namespace gpuem::kernels
