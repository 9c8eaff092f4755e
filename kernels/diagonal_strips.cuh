// What the diagonal kernels share: a block copies rows of any kind into shared memory as a dense
// strip, a line for each column with NaN at the gaps, and scores them there.
#pragma once

#include <cuda_pipeline.h>

#include <limits>
#include <type_traits>

#include "diagonal.hpp"
#include "maths.cuh"
#include "row_terms.cuh"
#include "tiles.cuh"

namespace gpuem::kernels {

template <class T>
inline constexpr bool kSingle = std::is_same_v<T, float>;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

/// The values of neighbouring rows.
template <class T>
struct alignas(kVectorBytes) Vector {
  T at[kLanes<T>];
};

template <class T>
__device__ __forceinline__ Vector<T>& vector_at(T* values) {
  return *reinterpret_cast<Vector<T>*>(values);
}

template <class T>
__device__ __forceinline__ Vector<T> vector_of(T value) {
  Vector<T> vector;
  for (T& lane : vector.at) lane = value;
  return vector;
}

template <class T>
__device__ __forceinline__ T gap_value() {
  return kSingle<T> ? __int_as_float(kGapBits32) : __hiloint2double(kGapBits64, 0);
}

/// The block's dynamic shared memory.
template <class T>
__device__ __forceinline__ T* shared_reals() {
  extern __shared__ __align__(kVectorBytes) char strip_memory[];
  return reinterpret_cast<T*>(strip_memory);
}

__device__ __forceinline__ void copy_async(void* to, const void* from) {
  __pipeline_memcpy_async(to, from, kVectorBytes);
}

/// Waits until the block's copies have arrived, and nobody is still reading an earlier strip.
__device__ __forceinline__ void await_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// A thread's part in work on the lines of a strip: one vector of rows, of every `step`th line.
template <class T>
struct Share {
  __device__ explicit Share(int rows) {
    const int bits = __ffs(rows / kLanes<T>) - 1;
    row = static_cast<int>(threadIdx.x) * kLanes<T> & (rows - 1);
    line = static_cast<int>(threadIdx.x) >> bits;
    step = kStripThreads >> bits;
  }

  int row;
  int line;
  int step;
};

/// Copies strips of a batch, at slots that never decrease. Slots past its end become gaps or zeros.
template <class T, bool kGaps>
class Stager {
 public:
  __device__ Stager(const DiagonalPass& pass, const Strip& strip, int first_slot)
      : pass_(pass),
        strip_(strip),
        piece_(static_cast<int>(&find(first_slot + Share<T>(strip.rows).row) - pass.batch.pieces)) {
  }

  /// For all threads of the block. Follow it with `await_copies`.
  __device__ __forceinline__ void stage(int first_slot, int first_column, int columns, T* lines) {
    const Batch& batch = pass_.batch;
    const Share<T> share(strip_.rows);
    const int slot = first_slot + share.row;
    const bool inside = slot < batch.first_slot + batch.slot_count;
    while (piece_ + 1 < batch.piece_count && batch.pieces[piece_ + 1].slot <= slot) ++piece_;
    const Segment& piece = batch.pieces[piece_];
    const bool listed = kGaps && inside && piece.kind == Kind::kObservedSide;
    const int width = inside && !listed ? piece.width : 0;
    const int all = pass_.mixtures.shape.columns;
    const bool permuted = kGaps && width > 0 && width < all;
    const std::uint16_t* const places = opaque(batch.lists + piece.lists + all);
    const unsigned row = (slot - piece.slot) & (kTileRows - 1);
    const T* const tile =
        opaque(batch.values.as<T>() + piece.values + int64_t{slot - piece.slot - row} * width);
    T* to = lines + share.line * strip_.stride + share.row;
#pragma unroll 1
    for (int j = first_column + share.line; j < first_column + columns; j += share.step) {
      const int place = permuted ? __ldg(places + j) : j;
      if (place < width) {
        copy_async(to, tile + static_cast<unsigned>(tile_offset(row, place)));
      } else {
        vector_at(to) = vector_of(kGaps ? gap_value<T>() : T{0});
      }
      to += share.step * strip_.stride;
    }
    if (kGaps && __syncthreads_or(listed ? 1 : 0) != 0)
      scatter(first_slot, first_column, columns, lines);
  }

 private:
  [[nodiscard]] __device__ const Segment& find(int slot) const {
    return segment_of(pass_.batch.pieces, pass_.batch.piece_count, slot);
  }

  /// Puts the values of observed-side rows among the gaps.
  __device__ __forceinline__ void scatter(int first_slot, int first_column, int columns,
                                          T* lines) const {
    constexpr int kReaders = 4;  // of one row
    const Batch& batch = pass_.batch;
    const int rows = min(strip_.rows, batch.first_slot + batch.slot_count - first_slot);
    for (int i = threadIdx.x / kReaders; i < rows; i += kStripThreads / kReaders) {
      const Segment& piece = find(first_slot + i);
      const int row = first_slot + i - piece.slot;
      if (piece.kind != Kind::kObservedSide || row >= piece.rows) continue;
      const std::uint16_t* const list = batch.lists + piece.lists + int64_t{row} * piece.capacity;
      const T* const values = batch.values.as<T>() + piece.values + int64_t{row} * piece.width;
      const int size = batch.sizes[first_slot + i];
      int first = 0;
      for (int last = min(size, first_column); first < last;) {
        const int middle = (first + last) / 2;
        if (int{list[middle]} < first_column) {
          first = middle + 1;
        } else {
          last = middle;
        }
      }
#pragma unroll 4
      for (int at = first + threadIdx.x % kReaders; at < min(size, first + columns);
           at += kReaders) {
        const int j = __ldg(list + at) - first_column;
        const T value = __ldg(values + at);
        if (j < columns) lines[j * strip_.stride + i] = value;
      }
    }
  }

  const DiagonalPass& pass_;
  const Strip& strip_;
  int piece_;
};

/// A value with 0 in place of a gap, and 1 where it is observed.
template <class T, bool kGaps>
struct Cell {
  Cell() = default;
  __device__ Cell(T x) : value(kGaps && is_gap(x) ? 0 : x), observed(kGaps && is_gap(x) ? 0 : 1) {}

  /// The difference, or 0 at a gap.
  [[nodiscard]] __device__ __forceinline__ T from(T centre) const {
    return kGaps ? fma(-observed, centre, value) : value - centre;
  }

  /// Of a standardised cell, in the order of Features.
  [[nodiscard]] __device__ __forceinline__ T feature(int kind) const {
    if (kind == 1) return fma(value, value, -observed);
    return kind == 0 ? value : observed;
  }

  T value;
  T observed;
};

/// A mean as the rows' precision holds it, and what that lost.
template <class T>
struct Rounded {
  __device__ explicit Rounded(double mean) {
    constexpr double kLargest = 1e30;  // far beyond any f32 row
    if (kSingle<T>) mean = fmin(fmax(mean, -kLargest), kLargest);
    centre = static_cast<T>(mean);
    lost = mean - centre;
  }

  T centre;
  double lost;
};

/// With z = x - centre, an observed value adds z (z precision + slope) + constant to minus twice
/// the score. The slope makes up for the rounding of the centre.
template <class T>
struct alignas(kVectorBytes) Term {
  Term() = default;
  __device__ Term(const DiagonalMixtures& mixtures, int c, int column) {
    const auto finite = [](double x) {
      constexpr double kLargest = std::numeric_limits<T>::max();
      return static_cast<T>(fmin(fmax(x, -kLargest), kLargest));
    };
    const double variance = mixtures.covariance(c)[column];
    const Rounded<T> mean(mixtures.mean(c)[column]);
    centre = mean.centre;
    precision = finite(1 / variance);
    constant = finite(log(variance) + (kLog2Pi - mixtures.baseline(column)) +
                      mean.lost * mean.lost * precision);
    slope = finite(-2 * mean.lost * precision);
  }

  /// Adds all but the constant.
  template <bool kGaps>
  [[nodiscard]] __device__ __forceinline__ T add_square(Cell<T, kGaps> cell, T sum) const {
    const T z = cell.from(centre);
    return fma(z, kSingle<T> ? fma(z, precision, slope) : z * precision, sum);
  }

  T centre;
  T precision;
  T constant;
  T slope;
};

static_assert(sizeof(Term<float>) == kTermReals * sizeof(float));

/// A thread's scores of one vector of rows under kThreadComponents components.
template <class T, bool kGaps>
class Scorer {
 public:
  /// `terms` are `pitch` apart from one column to the next.
  __device__ __forceinline__ void add(T* values, int stride, const Term<T>* terms, int pitch,
                                      int columns) {
    T constants[kThreadComponents] = {};
#pragma unroll 4
    for (int j = 0; j < columns; ++j) {
      const Vector<T> x = vector_at(values + j * stride);
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        const Term<T> term = terms[j * pitch + k];
        if (!kGaps) constants[k] += term.constant;
#pragma unroll
        for (int i = 0; i < kLanes<T>; ++i) {
          const Cell<T, kGaps> cell(x.at[i]);
          T& sum = sums_[k].at[i];
          sum = term.add_square(cell, sum);
          if (kGaps) sum = fma(cell.observed, term.constant, sum);
        }
      }
    }
    if constexpr (!kGaps) {
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        for (T& sum : sums_[k].at) sum += constants[k];
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ Vector<T> scores(int k) const {
    Vector<T> result = sums_[k];
    for (T& score : result.at) score = T{-0.5} * capped(score);
    return result;
  }

 private:
  Vector<T> sums_[kThreadComponents] = {};
};

/// The terms of any slot in one model. One that holds no row has no weight.
struct SlotTerms : RowTerms {
  __device__ __forceinline__ SlotTerms(const DiagonalPass& pass, int slot, int model) {
    const Batch& batch = pass.batch;
    const bool inside = slot < batch.first_slot + batch.slot_count;
    const std::uint32_t source = inside ? batch.rows[slot] : kPaddingSlot;
    live = source != kPaddingSlot;
    row = batch.first_row + source;
    if (!has_plain_rows(batch) && live) {
      const auto replicate = pass.mixtures.replicate(model * pass.mixtures.shape.components);
      static_cast<RowTerms&>(*this) = RowTerms(batch, slot, replicate);
    }
    if (!live) weight = 0;
  }

  bool live;
  int64_t row;
};

/// The lanes of a warp that share a row: a power of two, with the rows in neighbouring lanes.
struct Sharers {
  [[nodiscard]] __device__ int rows() const { return kWarp >> (__ffs(count) - 1); }
  [[nodiscard]] __device__ int row() const { return lane_id() & (rows() - 1); }
  [[nodiscard]] __device__ int part() const { return lane_id() * count / kWarp; }

  template <class T, class Combine>
  __device__ __forceinline__ T reduce(T value, Combine combine) const {
    for (int gap = kWarp / 2; gap * count >= kWarp; gap /= 2) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, gap));
    }
    return value;
  }
  template <class T>
  __device__ __forceinline__ T sum(T value) const {
    return reduce(value, [](T a, T b) { return a + b; });
  }
  template <class T>
  __device__ __forceinline__ T largest(T value) const {
    return reduce(value, [](T a, T b) { return a > b ? a : b; });
  }

  int count;
};

template <class T, bool kFlag>
struct Instance {};

/// What `choose` gives, such as a kernel, for the rows' precision and a flag.
template <class Choose>
auto instance(bool single, bool flag, Choose choose) {
  if (single) return flag ? choose(Instance<float, true>()) : choose(Instance<float, false>());
  return flag ? choose(Instance<double, true>()) : choose(Instance<double, false>());
}

}  // namespace gpuem::kernels
