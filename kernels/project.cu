// Multiplies centred rows of any width by a matrix for each component: the whitener, to score them,
// or the precision, to begin solving for their gaps.
//
// A warp owns 32 rows and takes components in turn, a panel of output columns at a time. It reads
// both operands straight from global memory; the warps of a block share rows one way and components
// the other, so most reads hit L1. Tensor cores bound it.
#include "maths.cuh"
#include "pass.hpp"
#include "tiles.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = 16;

/// The blocks of output columns that fit in 64 registers.
template <class T>
constexpr int kPanel = 32 / sizeof(T);

template <class T, Gaps kGaps>
struct Product {
  Tile<T, kGaps> tiles[2];
  const Right<T>* matrix;  // this lane's part of block (0, 0)
  const Centre<T>* centres;
  int stride;
  int blocks;

  /// Adds column block j's share to output blocks `first + i`, for i from `begin` to `end`.
  __device__ __forceinline__ void add(T (&sums)[kPanel<T>][2][4], int first, int j, int begin,
                                      int end) const {
    const Left<T> z[2] = {tiles[0].rows(j, centres, true), tiles[1].rows(j, centres, true)};
    const Right<T>* column = matrix + (j * stride + first) * kWarp;
#pragma unroll
    for (int i = 0; i < kPanel<T>; ++i) {
      if (i < begin || i >= end) continue;
      const Right<T> block = column[i * kWarp];
      multiply_add(sums[i][0], z[0], block);
      multiply_add(sums[i][1], z[1], block);
    }
  }

  /// The short panel comes first, where the lower triangle is narrow, so all others are full.
  [[nodiscard]] __device__ __forceinline__ T distance() const {
    Distances<T> distances;
    for (int first = blocks - round_up(blocks, kPanel<T>); first < blocks; first += kPanel<T>) {
      T sums[kPanel<T>][2][4] = {};
      for (int j = 0; j < first; ++j) add(sums, first, j, 0, kPanel<T>);
#pragma unroll
      for (int j = 0; j < kPanel<T>; ++j) {
        if (first + j < 0) continue;
        add(sums, first, first + j, j, kPanel<T>);
        distances.add(0, sums[j][0]);
        distances.add(1, sums[j][1]);
      }
    }
    return capped(distances.total());
  }

  __device__ __forceinline__ void pull(T* fills, int tile_fills) const {
    for (int first = 0; first < blocks; first += kPanel<T>) {
      T sums[kPanel<T>][2][4] = {};
      if (first + kPanel<T> <= blocks) {
        for (int j = 0; j < blocks; ++j) add(sums, first, j, 0, kPanel<T>);
      } else {
        for (int j = 0; j < blocks; ++j) add(sums, first, j, 0, blocks - first);
      }
#pragma unroll
      for (int e = 0; e < 4 * kPanel<T>; ++e) {
        const int i = e / 4;
        const int t = e / 2 % 2;
        const int half = e % 2;
        if ((first + i) * kBlockColumns + 4 * half + lane_t() >= tiles[t].width) continue;
        const Pair<T> x = tiles[t].by_row(first + i, half, false);
#pragma unroll
        for (int r = 0; r < 2; ++r) {
          if (is_gap(x.at[r]))
            fills[t * tile_fills + fill_index(x.at[r])] = sums[i][t][2 * r + half];
        }
      }
    }
  }
};

/// `across` warps share rows, and the block takes `span` components.
template <class T, Gaps kGaps>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    project_kernel(Batch batch, Projections projections, int components, int across, int span) {
  const int group = static_cast<int>(blockIdx.x) * (kWarps / across) + warp_id() / across;
  if (group * kSlotGroup >= batch.slot_count) return;
  const int slot = batch.first_slot + group * kSlotGroup;
  const Segment& piece = segment_of(batch.pieces, batch.piece_count, slot);
  const Segment rows = piece.slice(slot - piece.slot, piece.rows - (slot - piece.slot));
  const T* const values = batch.values.as<T>() + rows.values;
  const int tile_fills = kTileRows * rows.capacity;
  const int first = static_cast<int>(blockIdx.y) * span;
  for (int c = first + warp_id() % across; c < min(components, first + span); c += across) {
    const int64_t matrix = int64_t{rows.pattern} * components + c;
    T* const fills = batch.fills.as<T>() + batch.fill_at(c, rows, 0);
    const int stride = projections.blocks;
    const Product<T, kGaps> product{
        {{values, fills, rows.width},
         {values + kTileRows * rows.width, fills + tile_fills, rows.width}},
        static_cast<const Right<T>*>(projections.fragments) + matrix * stride * stride * kWarp +
            lane_id(),
        static_cast<const Centre<T>*>(projections.centres) + matrix * stride * kBlockColumns,
        stride,
        ceil_div(rows.width, kBlockColumns)};
    if constexpr (kGaps == Gaps::kZero) {
      product.pull(fills, tile_fills);
    } else {
      const T distance = product.distance();
      T& score = batch.scores.as<T>()[batch.score_at(c, slot + Distances<T>::row())];
      const T gaps = kGaps == Gaps::kFilled && Distances<T>::row() < rows.rows ? score : 0;
      score = static_cast<T>(projections.constants[matrix]) + gaps - T{0.5} * distance;
    }
  }
}

template <class T>
auto kernel_for(Projection projection) {
  if (projection == Projection::kPull) return project_kernel<T, Gaps::kZero>;
  return projection == Projection::kWhiten ? project_kernel<T, Gaps::kNone>
                                           : project_kernel<T, Gaps::kFilled>;
}

}  // namespace

void project_rows(const Batch& batch, const Projections& projections, int components,
                  Projection projection, int multiprocessors, cudaStream_t stream) {
  // The widest sharing that leaves under an eighth of the warps idle.
  int across = 4;
  while (round_up(components, across) * 7 > components * 8) across /= 2;
  const int strips = ceil_div(batch.slot_count / kSlotGroup, kWarps / across);
  const int turns = ceil_div(components, across);
  const int splits = std::min(turns, ceil_div(16 * multiprocessors, strips));
  const int span = across * ceil_div(turns, splits);
  const auto kernel =
      batch.values.single ? kernel_for<float>(projection) : kernel_for<double>(projection);
  kernel<<<dim3(strips, ceil_div(components, span)), kWarps * kWarp, 0, stream>>>(
      batch, projections, components, across, span);
}

}  // namespace gpuem::kernels
