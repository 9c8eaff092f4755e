// What a warp does with a tile of rows: centre it, and read it as operands of mma.cuh. Columns come
// in blocks of 8. Columns past the tile's width read some other value of the tile, which meets a
// zero in the matrix or lands in sums that are dropped.
#pragma once

#include "layout.hpp"
#include "mma.cuh"

namespace gpuem::kernels {

inline constexpr int kBlockColumns = 8;
inline constexpr int kBlockSize = kBlockColumns * kTileRows;

/// The values of two neighbouring rows.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T at[2];
};

/// A mean. In f32 it has two parts, or a large one would be rounded by a visible share of a
/// standard deviation.
template <class T>
struct Centre;

template <>
struct Centre<double> {
  Centre() = default;
  __device__ Centre(double mean) : value(mean) {}
  [[nodiscard]] __device__ double from(double x) const { return x - value; }

  double value;
};

template <>
struct alignas(8) Centre<float> {
  Centre() = default;
  __device__ Centre(double mean)
      : high(static_cast<float>(mean)), low(static_cast<float>(mean - high)) {}
  [[nodiscard]] __device__ float from(float x) const { return (x - high) - low; }

  float high;
  float low;
};

// A gap in a tile is a NaN that carries the index of its fill among the tile's fills.
inline constexpr int kGapBits64 = 0x7ff80000;
inline constexpr int kGapBits32 = 0x7fc00000;

__device__ __forceinline__ bool is_gap(double x) { return __double2hiint(x) == kGapBits64; }
__device__ __forceinline__ bool is_gap(float x) { return __float_as_int(x) >= kGapBits32; }
__device__ __forceinline__ int fill_index(double gap) { return __double2loint(gap); }
__device__ __forceinline__ int fill_index(float gap) { return __float_as_int(gap) - kGapBits32; }

__device__ __forceinline__ void store_gap(const Reals& values, int64_t at, int fill) {
  if (values.single) {
    values.as<int>()[at] = kGapBits32 + fill;
  } else {
    values.as<double>()[at] = __hiloint2double(kGapBits64, fill);
  }
}

/// What stands at a gap of a centred row.
enum class Gaps : std::uint8_t { kNone, kFilled, kZero };

template <class T, Gaps kGaps>
struct Tile {
  const T* values;
  const T* fills;
  int width;

  /// `edge` says that the offset may be past the last column.
  [[nodiscard]] __device__ __forceinline__ Pair<T> raw(int offset, bool edge) const {
    if (edge) offset = min(offset, width * kTileRows - 2);
    return *reinterpret_cast<const Pair<T>*>(values + offset);
  }

  [[nodiscard]] __device__ __forceinline__ Pair<T> centred(const Pair<T>& x,
                                                           const Centre<T>& centre) const {
    Pair<T> z;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      z.at[i] = centre.from(x.at[i]);
      if (kGaps != Gaps::kNone && is_gap(x.at[i])) {
        z.at[i] = kGaps == Gaps::kFilled ? fills[fill_index(x.at[i])] : 0;
      }
    }
    return z;
  }

  /// Rows 2g and 2g + 1 of the block's column t + 4 * half.
  [[nodiscard]] __device__ __forceinline__ Pair<T> by_row(int block, int half, bool edge) const {
    return raw(block * kBlockSize + half * 4 * kTileRows + tile_offset(2 * lane_g(), lane_t()),
               edge);
  }

  /// A block as the left operand, with its rows 2g and 2g + 1 in places g and g + 8.
  [[nodiscard]] __device__ __forceinline__ Left<T> rows(int block, const Centre<T>* centres,
                                                        bool edge) const {
    const Centre<T>* mine = centres + block * kBlockColumns + lane_t();
    const Pair<T> first = centred(by_row(block, 0, edge), mine[0]);
    const Pair<T> second = centred(by_row(block, 1, edge), mine[4]);
    return {{first.at[0], first.at[1], second.at[0], second.at[1]}};
  }

  /// The first of the two rows that a lane takes in this half of a tile's sums. The choice avoids
  /// bank conflicts in both precisions.
  [[nodiscard]] static __device__ __forceinline__ int summed_row(int half) {
    return 2 * ((lane_t() < 2 ? lane_t() : lane_t() + 4) ^ (2 * half));
  }

  /// The lane's two summed rows of the block's column g.
  [[nodiscard]] __device__ __forceinline__ Pair<T> column(int block, int half,
                                                          const Centre<T>& centre,
                                                          bool edge) const {
    return centred(raw(block * kBlockSize + tile_offset(summed_row(half), lane_g()), edge), centre);
  }
};

/// Block (i, j) of the matrix `entry(row, column)`, as the right operand that multiplies `rows`.
/// The sum then holds its columns t and t + 4, as the left operand did.
template <class T, class Entry>
__device__ __forceinline__ Right<T> matrix_block(int i, int j, Entry entry) {
  const int row = i * kBlockColumns + lane_g() / 2 + 4 * (lane_g() % 2);
  const int column = j * kBlockColumns + lane_t();
  return {{static_cast<T>(entry(row, column)), static_cast<T>(entry(row, column + 4))}};
}

/// The squared lengths of the projected rows of two tiles.
template <class T>
struct Distances {
  __device__ __forceinline__ void add(int tile, const T* projected) {
#pragma unroll
    for (int i = 0; i < 4; ++i) parts[2 * tile + i / 2] += projected[i] * projected[i];
  }

  /// The row, of the 32, whose distance `total` gives this lane.
  [[nodiscard]] static __device__ __forceinline__ int row() {
    return kTileRows * (lane_t() / 2) + 2 * lane_g() + lane_t() % 2;
  }

  [[nodiscard]] __device__ __forceinline__ T total() const {
    const auto trade = [](T first, T second, int bit) {
      const bool upper = (lane_id() & bit) != 0;
      return (upper ? second : first) + __shfl_xor_sync(kAllLanes, upper ? first : second, bit);
    };
    return trade(trade(parts[0], parts[1], 1), trade(parts[2], parts[3], 1), 2);
  }

  T parts[4] = {};
};

}  // namespace gpuem::kernels
