// What a warp of narrow_pass.cu does with 32 rows for its component: whiten them, and add them to
// its moments. With 0 blocks, for the fewest columns, a lane takes a row and needs no tensor core.
#pragma once

#include "moments.cuh"
#include "warp_pattern.cuh"

namespace gpuem::kernels {

template <class T, int kBlocks>
class Whitener {
 public:
  __device__ __forceinline__ Whitener(const WarpPattern& pattern, const Centre<T>* centres)
      : centres_(centres + lane_t()) {
    const auto entry = [&](int row, int column) { return pattern.whitener(row, column); };
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
#pragma unroll
      for (int j = 0; j <= i; ++j) blocks_[triangle(i) + j] = matrix_block<T>(i, j, entry).load();
    }
  }

  /// The row whose distance the lane gets.
  [[nodiscard]] static __device__ __forceinline__ int row() { return Distances<T>::row(); }

  template <Gaps kGaps>
  [[nodiscard]] __device__ __forceinline__ T distance(const Tile<T, kGaps> (&tiles)[2]) const {
    Distances<T> distances;
#pragma unroll
    for (int t = 0; t < 2; ++t) {
      T whitened[kBlocks][4] = {};
#pragma unroll
      for (int j = 0; j < kBlocks; ++j) {
        const Left<T> z =
            tiles[t].left(tiles[t].by_row(j, j == kBlocks - 1), centres_ + j * kBlockColumns);
#pragma unroll
        for (int i = j; i < kBlocks; ++i) multiply_add(whitened[i], z, blocks_[triangle(i) + j]);
        distances.add(t, whitened[j]);
      }
    }
    return distances.total();
  }

 private:
  const Centre<T>* centres_;
  Right<T> blocks_[triangle(kBlocks)];
};

template <class T, int kBlocks>
class Moments : public Triangle<T, kBlocks> {
 public:
  /// The means that `add` takes.
  struct Means {
    __device__ __forceinline__ explicit Means(const Centre<T>* centres) {
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) at[b] = centres[b * kBlockColumns + lane_g()];
    }

    Centre<T> at[kBlocks];
  };

  template <Gaps kGaps>
  __device__ __forceinline__ void add_rows(const Tile<T, kGaps> (&tiles)[2], const Means& means,
                                           const T* weights) {
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const Tile<T, kGaps>& tile = tiles[step / 2];
      Pair<T> z[kBlocks];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b)
        z[b] = tile.column(b, step % 2, means.at[b], b == kBlocks - 1);
      const T* const pair = weights + step / 2 * kTileRows + tile.summed_row(step % 2);
      this->add(z, *reinterpret_cast<const Pair<T>*>(pair));
    }
  }
};

/// The means of the fewest columns. As in tiles.cuh, columns past a tile's width do no harm.
template <class T>
struct FewMeans {
  __device__ __forceinline__ explicit FewMeans(const Centre<T>* centres) {
#pragma unroll
    for (int j = 0; j < kFewColumns; ++j) at[j] = centres[j];
  }

  /// Centres the lane's row of two neighbouring tiles, of which this is the first.
  __device__ __forceinline__ void centre(const Tile<T, Gaps::kNone>& tile,
                                         T (&z)[kFewColumns]) const {
    const T* const values = tile.values + lane_id() / kTileRows * kTileRows * tile.width;
#pragma unroll
    for (int j = 0; j < kFewColumns; ++j) {
      z[j] = at[j].from(values[tile_offset(lane_id() % kTileRows, min(j, tile.width - 1))]);
    }
  }

  Centre<T> at[kFewColumns];
};

template <class T>
class Whitener<T, 0> {
 public:
  __device__ __forceinline__ Whitener(const WarpPattern& pattern, const Centre<T>* centres)
      : means_(centres) {
#pragma unroll
    for (int i = 0; i < kFewColumns; ++i) {
#pragma unroll
      for (int j = 0; j <= i; ++j)
        entries_[triangle(i) + j] = static_cast<T>(pattern.whitener(i, j));
    }
  }

  [[nodiscard]] static __device__ __forceinline__ int row() { return lane_id(); }

  [[nodiscard]] __device__ __forceinline__ T
  distance(const Tile<T, Gaps::kNone> (&tiles)[2]) const {
    T z[kFewColumns];
    means_.centre(tiles[0], z);
    T total = 0;
#pragma unroll
    for (int i = 0; i < kFewColumns; ++i) {
      T whitened = 0;
#pragma unroll
      for (int j = 0; j <= i; ++j) whitened += entries_[triangle(i) + j] * z[j];
      total += whitened * whitened;
    }
    return total;
  }

 private:
  FewMeans<T> means_;
  T entries_[triangle(kFewColumns)];
};

template <class T>
class Moments<T, 0> {
 public:
  using Means = FewMeans<T>;

  __device__ __forceinline__ void add_rows(const Tile<T, Gaps::kNone> (&tiles)[2],
                                           const Means& means, const T* weights) {
    T z[kFewColumns];
    means.centre(tiles[0], z);
#pragma unroll
    for (int i = 0; i < kFewColumns; ++i) {
      const T weighed = z[i] * weights[lane_id()];
      running_.recent[cell(i, -1)] += weighed;
#pragma unroll
      for (int j = 0; j <= i; ++j) running_.recent[cell(i, j)] += weighed * z[j];
    }
  }

  __device__ __forceinline__ void settle() { running_.settle(); }

  /// As Triangle::report.
  template <class Emit>
  __device__ __forceinline__ void report(Emit emit) const {
    double sums[kCells];
#pragma unroll
    for (int e = 0; e < kCells; ++e) sums[e] = running_.total(e);
    for (int gap = kWarp / 2; gap > 0; gap /= 2) {
#pragma unroll
      for (double& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, gap);
    }
#pragma unroll
    for (int i = 0; i < kFewColumns; ++i) {
#pragma unroll
      for (int j = -1; j <= i; ++j) {
        if (lane_id() == 0) emit(i, j, sums[cell(i, j)]);
      }
    }
  }

 private:
  static constexpr int kCells = triangle(kFewColumns + 1) - 1;

  static __device__ __forceinline__ constexpr int cell(int i, int j) { return triangle(i + 1) + j; }

  Running<T, kCells> running_;
};

}  // namespace gpuem::kernels
