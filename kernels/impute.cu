// The conditional mean of each gap: the components' own, averaged with the responsibilities.
//
// A thread owns a cell of the output, whose gaps hold NaN until then. Memory traffic bounds it.
#include "pass.hpp"
#include "tiles.cuh"

namespace gpuem::kernels {
namespace {

/// The component's conditional mean, less its mean.
__device__ double deviation(const Batch& batch, const Segment& piece, const Mixtures& mixtures,
                            int c, int row, int column) {
  if (piece.kind == Kind::kMissingSide) {
    const int64_t at = tiled(piece, row, column);
    const int index = batch.values.single ? fill_index(batch.values.as<float>()[at])
                                          : fill_index(batch.values.as<double>()[at]);
    return batch.fills.load(batch.fill_at(c, piece, row - row % kTileRows) + index);
  }
  double sum = 0;
  if (piece.kind == Kind::kObservedSide) {
    const std::uint16_t* const list = batch.lists + piece.lists + int64_t{row} * piece.capacity;
    for (int i = 0; i < batch.sizes[piece.slot + row]; ++i) {
      sum += mixtures.covariance(c)[list[i] * mixtures.shape.columns + column] *
             batch.fills.load(batch.fill_at(c, piece, row) + i);
    }
  }
  return sum;
}

__global__ void impute_kernel(Batch batch, Mixtures mixtures, Array completed) {
  const int d = mixtures.shape.columns;
  for_each(int64_t{batch.slot_count} * d, [&](int64_t index) {
    const int slot = batch.first_slot + static_cast<int>(index / d);
    const auto column = static_cast<int>(index % d);
    if (batch.rows[slot] == kPaddingSlot) return;
    const int64_t at = completed.offset(batch.first_row + batch.rows[slot], column);
    if (!isnan(completed.load(at))) return;
    const Segment& piece = segment_of(batch.pieces, batch.piece_count, slot);
    double sum = 0;
    double total = 0;  // dividing by it cancels the rounding of f32 responsibilities
    for (int c = 0; c < mixtures.shape.components; ++c) {
      const double share = batch.scores.load(batch.score_at(c, slot));
      if (share == 0) continue;
      total += share;
      sum += share * (mixtures.mean(c)[column] +
                      deviation(batch, piece, mixtures, c, slot - piece.slot, column));
    }
    completed.store(at, sum / total);
  });
}

}  // namespace

void impute_rows(const Batch& batch, const Mixtures& mixtures, const Array& completed,
                 cudaStream_t stream) {
  const int64_t cells = int64_t{batch.slot_count} * mixtures.shape.columns;
  impute_kernel<<<blocks_for(cells), kThreads, 0, stream>>>(batch, mixtures, completed);
}

}  // namespace gpuem::kernels
