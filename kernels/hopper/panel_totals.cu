// The part of the softmax across panels, and the caller's outputs. Memory traffic bounds both.
#include <cstdlib>
#include <numbers>

#include "diagonal_strips.cuh"
#include "panel_shares.cuh"

namespace gpuem::kernels {
namespace {

/// A thread takes a row through the panels.
__global__ void __launch_bounds__(kThreads)
    panel_totals_kernel(const __grid_constant__ DiagonalPass pass, Panels panels,
                        Partition partition, double scale,
                        const __grid_constant__ RowOutputs outputs, double* partials) {
  const int64_t slots = pass.batch.slot_count;
  const int components = pass.mixtures.shape.components;
  const int64_t end = (panels.count() + (panels.components < components ? 1 : 0)) * slots;
  double total = 0;
  for_each(slots, [&](int64_t at) {
    float top = std::numeric_limits<float>::lowest();
    for (int64_t i = at; i < end; i += slots) top = fmaxf(top, panels.tops[i]);
    float sum = 0;
    int label = components - 1;
    for (int64_t i = at; i < end; i += slots) {
      sum += panels.factors[i] * halving(panels.tops[i] - top);
      if (panels.labels == nullptr || panels.tops[i] != top) continue;
      // After a refusal the last line holds anything.
      const int place = panels.labels[i];
      if (place >= 0 && place < components) label = min(label, partition.component(place));
    }
    const int slot = pass.batch.first_slot + static_cast<int>(at);
    const SlotTerms row(pass, slot, 0);
    const double loglik = slot < pass.first_empty_slot
                              ? std::numbers::ln2 * top + logf(sum) - 0.5 * pass.baselines[at]
                              : 0;
    total += row.weight * loglik;
    if (row.live) outputs.store_row(row.row, loglik, label);
    const auto factor = static_cast<float>(row.weight * scale) / sum;
    for (int64_t i = at; i < end; i += slots)
      panels.factors[i] = factor * halving(panels.tops[i] - top);
  });
  total = block_sum(total);
  if (threadIdx.x == 0) partials[blockIdx.x] = total;
}

/// A block takes 32 slots and 64 places, and turns them in shared memory to suit the output.
template <bool kScreened>
__global__ void __launch_bounds__(kThreads)
    panel_responsibilities_kernel(const __grid_constant__ DiagonalPass pass, Panels panels,
                                  Screen screen, Partition partition, Array out) {
  __shared__ float tile[Panels::kBlock][kSlotGroup + 1];
  const Batch& batch = pass.batch;
  const int places = kScreened ? screen.bounds.components : panels.components;
  const int blocks = ceil_div(places, Panels::kBlock);
  const int first_row = static_cast<int>(blockIdx.x) / blocks * kSlotGroup;
  const int first = static_cast<int>(blockIdx.x) % blocks * Panels::kBlock;
  const int row = lane_id();
  if constexpr (kScreened) {
#pragma unroll
    for (int k = 0; k < Panels::kBlock; k += kThreads / kWarp) {
      const int place = min(first + k + warp_id(), places - 1);
      const unsigned bits = screen.marks[(int64_t{place} * batch.slot_count + first_row) / kWarp];
      tile[k + warp_id()][row] =
          (bits >> row & 1U) == 0
              ? 0
              : marked_share(panels, screen, place, first_row + row, batch.slot_count);
    }
  } else {
    const int64_t at = int64_t{first / panels.width()} * batch.slot_count + first_row;
    const float factor = panels.factors[at + row];
    const float* const shares = panels.shares + (at + row - row % kTileRows) * panels.width() +
                                first % panels.width() * kTileRows + row % kTileRows;
#pragma unroll
    for (int k = 0; k < Panels::kBlock; k += kThreads / kWarp)
      tile[k + warp_id()][row] = shares[(k + warp_id()) * kTileRows] * factor;
  }
  __syncthreads();
  const bool by_row = std::abs(out.strides[1]) < std::abs(out.strides[0]);
#pragma unroll 4
  for (int cell = static_cast<int>(threadIdx.x); cell < Panels::kBlock * kSlotGroup;
       cell += kThreads) {
    const int i = by_row ? cell / Panels::kBlock : cell % kSlotGroup;
    const int k = by_row ? cell % Panels::kBlock : cell / kSlotGroup;
    const int slot = batch.first_slot + first_row + i;
    const std::uint32_t source = __ldg(batch.rows + slot);
    if (source == kPaddingSlot || first + k >= places) continue;
    const int c = partition.component((kScreened ? panels.components : 0) + first + k);
    out.store(out.offset(batch.first_row + source, c),
              slot < pass.first_empty_slot ? tile[k][i] : pass.mixtures.weight(c));
  }
}

}  // namespace

int total_panels(const DiagonalPass& pass, const Panels& panels, const Partition& partition,
                 double scale, const RowOutputs& outputs, double* partials, cudaStream_t stream) {
  const unsigned blocks = blocks_for(pass.batch.slot_count, kSoftmaxBlocks);
  panel_totals_kernel<<<blocks, kThreads, 0, stream>>>(pass, panels, partition, scale, outputs,
                                                       partials);
  return static_cast<int>(blocks);
}

void write_responsibilities(const DiagonalPass& pass, const Panels& panels, const Screen& screen,
                            const Partition& partition, const Array& out, cudaStream_t stream) {
  const auto launch = [&](auto kernel, int places) {
    const int blocks = pass.batch.slot_count / kSlotGroup * ceil_div(places, Panels::kBlock);
    if (blocks > 0) kernel<<<blocks, kThreads, 0, stream>>>(pass, panels, screen, partition, out);
  };
  launch(panel_responsibilities_kernel<false>, panels.components);
  launch(panel_responsibilities_kernel<true>, screen.bounds.components);
}

}  // namespace gpuem::kernels
