// The moments of diagonal components, as a thread keeps them in registers: those of four components
// and a vector of columns, over a slice of each strip's rows.
#pragma once

#include "diagonal_strips.cuh"

namespace gpuem::kernels {

template <class T, bool kGaps>
class Summer {
 public:
  /// The block's columns and components start at these, and it has this many of each.
  __device__ Summer(const Mixtures& mixtures, const Strip& strip, int first_column, int columns,
                    int first_component, int components)
      : strip_(strip),
        first_column_(first_column),
        columns_(columns),
        first_component_(first_component),
        components_(components),
        column_(static_cast<int>(threadIdx.x) / strip.slices % column_step()),
        component_(static_cast<int>(threadIdx.x) / strip.slices / column_step()) {
    for_each_sum([&](int k, int j) {
      const double* const mean = mixtures.mean(first_component + min(component(k), components - 1));
      centres_[k][j] = Rounded<T>(mean[first_column + min(column(j), columns - 1)]).centre;
    });
  }

  /// With `kSparse`, skips rows without responsibility. Lines past the block's own hold anything,
  /// and their sums are dropped.
  template <bool kSparse>
  __device__ __forceinline__ void add(T* values, T* responsibilities) {
    if (component_ >= component_step()) return;
#pragma unroll 1
    for (int row = slice() * kLanes<T>; row < strip_.rows; row += strip_.slices * kLanes<T>) {
      Vector<T> r[kThreadComponents];
      bool any = false;
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        r[k] = vector_at(responsibilities + component(k) * strip_.stride + row);
        for (const T share : r[k].at) any |= share != 0;
      }
      if (kSparse && !any) continue;
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        for (const T share : r[k].at) masses_[k] += share;
      }
#pragma unroll
      for (int j = 0; j < kLanes<T>; ++j) {
        add_column(j, vector_at(values + column(j) * strip_.stride + row), r);
      }
    }
  }

  /// The rows of a block after which its sums must be moved out: in f32, a long sum would lose
  /// small terms that come after large ones.
  [[nodiscard]] __device__ int longest_run() const {
    constexpr int kMostTerms = 256;
    return kSingle<T> ? max(strip_.rows, kMostTerms * strip_.slices) : 1 << 30;
  }

  /// Moves the sums into the block's `spans` buffers, which hold nothing yet if this is the `first`
  /// time. A gap adds the variance to the squares.
  __device__ __forceinline__ void move_out(const Mixtures& mixtures, double* partials, bool first) {
#pragma unroll 1
    for (int gap = 1; gap < min(strip_.slices, kWarp); gap *= 2) {
      const auto merge = [&](T& sum) { sum += __shfl_xor_sync(kAllLanes, sum, gap); };
      for_each_sum([&](int k, int j) {
        if (j == 0) merge(masses_[k]);
        if (kGaps) merge(observed_[k][j]);
        merge(sums_[k][j]);
        merge(squares_[k][j]);
      });
    }
    if (slice() % kWarp == 0 && component_ < component_step()) write(mixtures, partials, first);
    for_each_sum(
        [&](int k, int j) { masses_[k] = observed_[k][j] = sums_[k][j] = squares_[k][j] = 0; });
  }

 private:
  __device__ __forceinline__ void write(const Mixtures& mixtures, double* partials,
                                        bool first) const {
    // Only this thread touches these cells. An atomic addition just spares it the wait for a load.
    const auto put = [&](double& cell, double value) {
      if (first) {
        cell = value;
      } else {
        atomicAdd(&cell, value);
      }
    };
    Statistics out{mixtures.shape, partials};
    out.data += slice() / kWarp * out.size();
    for_each_sum([&](int k, int j) {
      if (component(k) >= components_ || column(j) >= columns_) return;
      const int c = first_component_ + component(k);
      const int at = first_column_ + column(j);
      const double mass = masses_[k];
      const double observed = kGaps ? observed_[k][j] : mass;
      const double lost = kSingle<T> ? Rounded<T>(mixtures.mean(c)[at]).lost : 0;
      const double sum = sums_[k][j] - lost * observed;
      double squares = squares_[k][j] - lost * (sums_[k][j] + sum);
      if (kGaps) squares += (mass - observed) * mixtures.covariance(c)[at];
      double* const moments = out.moments(c);
      if (at == 0) put(moments[0], mass);
      put(moments[1 + at], sum);
      put(moments[1 + mixtures.shape.columns + at], squares);
    });
  }

  // Neighbouring threads take neighbouring lines, which start in different banks.
  [[nodiscard]] __device__ int column_step() const { return strip_.columns / kLanes<T>; }
  [[nodiscard]] __device__ int component_step() const {
    return strip_.components / kThreadComponents;
  }
  [[nodiscard]] __device__ int column(int j) const { return column_ + j * column_step(); }
  [[nodiscard]] __device__ int component(int k) const { return component_ + k * component_step(); }
  [[nodiscard]] __device__ int slice() const { return threadIdx.x & (strip_.slices - 1); }

  template <class Body>
  static __device__ __forceinline__ void for_each_sum(Body body) {
#pragma unroll
    for (int at = 0; at < kThreadComponents * kLanes<T>; ++at) body(at / kLanes<T>, at % kLanes<T>);
  }

  __device__ __forceinline__ void add_column(int j, const Vector<T> x, const Vector<T>* r) {
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      const Cell<T, kGaps> cell(x.at[i]);
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        const T z = cell.from(centres_[k][j]);
        const T pull = r[k].at[i] * z;
        sums_[k][j] += pull;
        squares_[k][j] = fma(pull, z, squares_[k][j]);
        if (kGaps) observed_[k][j] = fma(r[k].at[i], cell.observed, observed_[k][j]);
      }
    }
  }

  const Strip& strip_;
  int first_column_;
  int columns_;
  int first_component_;
  int components_;
  int column_;
  int component_;
  T centres_[kThreadComponents][kLanes<T>];
  T masses_[kThreadComponents] = {};
  T observed_[kThreadComponents][kLanes<T>] = {};
  T sums_[kThreadComponents][kLanes<T>] = {};
  T squares_[kThreadComponents][kLanes<T>] = {};
};

}  // namespace gpuem::kernels
