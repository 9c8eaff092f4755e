// The conditional mean and variance of each gap: the components' own, mixed by the
// responsibilities.
//
// For a shared pattern, a warp owns a tile and multiplies it by each component's slopes. For rows
// of their own, a thread owns a row and some of its gaps. The scattered writes bound both.
#include "maths.cuh"
#include "pass.hpp"
#include "tiles.cuh"

namespace gpuem::kernels {
namespace {

/// A gap's moments over the components so far, about their running mean so that nothing cancels.
class Mixed {
 public:
  __device__ __forceinline__ void add(double responsibility, double mean, double variance) {
    total_ += responsibility;
    const double gap = mean - mean_;
    mean_ += responsibility * reciprocal(total_) * gap;
    squares_ += responsibility * (variance + gap * (mean - mean_));
  }

  __device__ __forceinline__ void store(const RowOutputs& outputs, int64_t row, int column) const {
    outputs.completed.store(outputs.completed.offset(row, column), mean_);
    if (!outputs.variances) return;
    outputs.variances.store(outputs.variances.offset(row, column), squares_ / total_);
  }

  /// Smaller responsibilities change nothing, and may not be normal numbers.
  static constexpr double kLeast = 1e-300;

 private:
  double total_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// A tile of a shared pattern. The lane has its rows g and g + 8.
struct SharedTile {
  /// Sets the sums to a component's conditional means of 8 missing columns, less their means.
  __device__ __forceinline__ void regress(double* sums, const double* mean, int64_t matrix,
                                          int first) const {
    const double* const slopes =
        &conditionals(matrix, 0, min(first + lane_g(), conditionals.order - 1));
#pragma unroll 2
    for (int block = 0; block < piece.width; block += kBlockColumns) {
      Left<double> left;
      Right<double> right;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int j = min(block + lane_t() + 4 * half, piece.width - 1);
        const double centre = mean[columns[j]];
        right.at[half] = j == block + lane_t() + 4 * half ? slopes[j] : 0.0;
#pragma unroll
        for (int r = 0; r < 2; ++r) {
          left.at[2 * half + r] = batch.values.load(tiled(piece, row + 8 * r, j)) - centre;
        }
      }
      multiply_add(sums, left, right);
    }
  }

  const Batch& batch;
  const Matrices& conditionals;
  Segment piece;
  const std::uint16_t* columns;
  int row;
};

__global__ void __launch_bounds__(kThreads)
    shared_kernel(const __grid_constant__ Batch batch, Mixtures mixtures, Patterns patterns,
                  const __grid_constant__ Matrices conditionals,
                  const __grid_constant__ RowOutputs outputs) {
  const int index = (static_cast<int>(blockIdx.x) * (kThreads / kWarp) + warp_id()) * kTileRows;
  if (index >= batch.slot_count) return;
  const int slot = batch.first_slot + index + lane_g();
  const Segment& piece = segment_of(patterns.segments, patterns.count, slot);
  const SharedTile tile{batch, conditionals, piece, patterns.lists + piece.lists,
                        slot - piece.slot};
  const int components = mixtures.shape.components;
  const int d = mixtures.shape.columns;
  for (int first = piece.width; first < d; first += kBlockColumns) {
    const int places[2] = {min(first + 2 * lane_t(), d - 1), min(first + 2 * lane_t() + 1, d - 1)};
    Mixed gaps[4];
    for (int c = 0; c < components; ++c) {
      const int64_t matrix = int64_t{piece.pattern} * components + c;
      double sums[4] = {};
      const double shares[2] = {batch.scores.load(batch.score_at(c, slot)),
                                batch.scores.load(batch.score_at(c, slot + 8))};
      tile.regress(sums, mixtures.mean(c), matrix, first);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const int i = places[e % 2];
        if (shares[e / 2] < Mixed::kLeast) continue;
        gaps[e].add(shares[e / 2], mixtures.mean(c)[tile.columns[i]] + sums[e],
                    conditionals(matrix, i, i));
      }
    }
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const std::uint32_t row = batch.rows[slot + e / 2 * 8];
      if (row == kPaddingSlot || first + 2 * lane_t() + e % 2 >= d) continue;
      gaps[e].store(outputs, batch.first_row + row, tile.columns[places[e % 2]]);
    }
  }
}

/// A row of its own, or an empty one, which is an observed side of nothing.
struct OwnRow {
  /// Gap number `gap` of the missing side, which is this column.
  __device__ void add_missing(Mixed& mixed, double share, int c, int gap, int column) const {
    const int64_t fill = blocks.batch.fill_at(c, piece, row);
    mixed.add(share, blocks.mixtures.mean(c)[column] + blocks.batch.fills.load(fill + gap),
              blocks.inverses.data == nullptr ? 0.0 : blocks.inverses(fill, gap, gap));
  }

  __device__ void add_observed(Mixed& mixed, double share, int c, int column) const {
    const int64_t fill = blocks.batch.fill_at(c, piece, row);
    const double* const covariances =
        blocks.mixtures.covariance(c) + column * blocks.mixtures.shape.columns;
    double move = 0;
    double variance = covariances[column];
    for (int i = 0; i < size; ++i) {
      move += covariances[list[i]] * blocks.batch.fills.load(fill + i);
      if (blocks.inverses.data == nullptr) continue;
      double sum = 0.5 * blocks.inverses(fill, i, i) * covariances[list[i]];
      for (int j = 0; j < i; ++j) sum += blocks.inverses(fill, i, j) * covariances[list[j]];
      variance -= 2 * sum * covariances[list[i]];
    }
    mixed.add(share, blocks.mixtures.mean(c)[column] + move, fmax(variance, 0.0));
  }

  const Blocks& blocks;
  const Segment& piece;
  int row;
  int size;
  const std::uint16_t* list;
};

/// `parts` neighbouring threads share a row.
__global__ void own_kernel(const __grid_constant__ Blocks blocks,
                           const __grid_constant__ RowOutputs outputs, int parts) {
  const Batch& batch = blocks.batch;
  for_each(int64_t{batch.slot_count} * parts, [&](int64_t index) {
    const int slot = batch.first_slot + static_cast<int>(index / parts);
    if (batch.rows[slot] == kPaddingSlot) return;
    const int64_t target = batch.first_row + batch.rows[slot];
    const Segment& piece = segment_of(batch.pieces, batch.piece_count, slot);
    const int row = slot - piece.slot;
    const OwnRow own{blocks, piece, row, piece.kind == Kind::kEmpty ? 0 : batch.sizes[slot],
                     batch.lists + piece.lists + int64_t{row} * piece.capacity};
    const bool listed = piece.kind == Kind::kMissingSide;
    const int count = listed ? own.size : blocks.mixtures.shape.columns;
    for (auto i = static_cast<int>(index % parts); i < count; i += parts) {
      const int column = listed ? own.list[i] : i;
      if (!listed && !isnan(outputs.completed(target, column))) continue;
      Mixed mixed;
      for (int c = 0; c < blocks.mixtures.shape.components; ++c) {
        const double share = batch.scores.load(batch.score_at(c, slot));
        if (share < Mixed::kLeast) continue;
        if (listed) {
          own.add_missing(mixed, share, c, i, column);
        } else {
          own.add_observed(mixed, share, c, column);
        }
      }
      mixed.store(outputs, target, column);
    }
  });
}

}  // namespace

void impute_shared(const Batch& batch, const Mixtures& mixtures, const Patterns& patterns,
                   const Matrices& conditionals, const RowOutputs& outputs, cudaStream_t stream) {
  const unsigned grid = blocks_for(int64_t{batch.slot_count} / kTileRows * kWarp);
  shared_kernel<<<grid, kThreads, 0, stream>>>(batch, mixtures, patterns, conditionals, outputs);
}

void impute_own(const Blocks& blocks, const RowOutputs& outputs, cudaStream_t stream) {
  const int parts = blocks.side.observed ? 16 : 4;
  own_kernel<<<blocks_for(int64_t{blocks.batch.slot_count} * parts), kThreads, 0, stream>>>(
      blocks, outputs, parts);
}

}  // namespace gpuem::kernels
