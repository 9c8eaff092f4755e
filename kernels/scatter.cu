// The weighted moments of centred rows of any width.
//
// Columns come in panels of 32. A warp owns one piece of rows, one component and one pair of
// panels, and keeps their sums in registers. Neighbouring warps take other components of the same
// rows, so most reads hit L1. Tiles whose responsibilities are all zero are skipped. Tensor cores
// bound it.
#include "moments.cuh"
#include "pass.hpp"

namespace gpuem::kernels {
namespace {

constexpr int kPanel = 4;  // blocks
constexpr int kPanelColumns = kPanel * kBlockColumns;
constexpr int kSettledRows = 128;

template <class T, Gaps kGaps>
struct Job {
  Segment piece;
  const T* values;
  const T* fills;
  const T* weights;
  const Centre<T>* centres;
  double* moments;

  /// Calls `add(tile, half, weights)` for each 8 rows that matter. Returns the lane's mass.
  template <class Sums, class Add>
  __device__ __forceinline__ double for_each_row(Sums& sums, Add add) const {
    double mass = 0;
    T next = weights[lane_id()];
    for (int first = 0; first < piece.rows; first += kSlotGroup) {
      const T weight = next;
      if (first + kSlotGroup < piece.rows) next = weights[first + kSlotGroup + lane_id()];
      mass += weight;
      const unsigned wanted = __ballot_sync(kAllLanes, weight != 0);
#pragma unroll 1
      for (int t = 0; t < 2; ++t) {
        if (((wanted >> (t * kTileRows)) & 0xffffU) == 0) continue;
        const int row = first + t * kTileRows;
        const Tile<T, kGaps> tile{values + int64_t{row} * piece.width,
                                  fills + int64_t{row} * piece.capacity, piece.width};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          add(tile, half, *reinterpret_cast<const Pair<T>*>(weights + row + tile.summed_row(half)));
        }
      }
      if ((first + kSlotGroup) % kSettledRows == 0) sums.settle();
    }
    return mass;
  }

  [[nodiscard]] __device__ __forceinline__ Centre<T> centre(int block) const {
    return centres[min(block * kBlockColumns + lane_g(), piece.width - 1)];
  }

  /// j = -1 stands for the constant 1.
  __device__ __forceinline__ void store(int i, int j, double value) const {
    if (i < piece.width) moments[triangle(i + 1) + j + 1] = value;
  }

  template <int kBlocks>
  __device__ __forceinline__ void diagonal(int panel) const {
    Centre<T> means[kBlocks];
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) means[b] = centre(panel * kPanel + b);
    Triangle<T, kBlocks> sums;
    double mass = for_each_row(sums, [&](const auto& tile, int half, const Pair<T>& weight) {
      Pair<T> z[kBlocks];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        z[b] = tile.column(panel * kPanel + b, half, means[b], b == kBlocks - 1);
      }
      sums.add(z, weight);
    });
    const int first = panel * kPanelColumns;
    sums.report(
        [&](int i, int j, double value) { store(first + i, j < 0 ? j : first + j, value); });
    mass = warp_sum(mass);
    if (panel == 0 && lane_id() == 0) store(-1, -1, mass);
  }

  /// The first kBlocks blocks of the later panel, against all of the earlier one.
  template <int kBlocks>
  __device__ __forceinline__ void rectangle(int later, int earlier) const {
    Centre<T> left_means[kPanel];
    Centre<T> right_means[kBlocks];
#pragma unroll
    for (int b = 0; b < kPanel; ++b) left_means[b] = centre(earlier * kPanel + b);
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) right_means[b] = centre(later * kPanel + b);
    Running<T, 8 * kBlocks> sums;
    for_each_row(sums, [&](const auto& tile, int half, const Pair<T>& weight) {
      const auto column = [&](int b) {
        return tile.column(earlier * kPanel + b, half, left_means[b], false);
      };
      const Left<T> left[2] = {stacked(column(0), column(1)), stacked(column(2), column(3))};
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        const Pair<T> v = weighed(
            tile.column(later * kPanel + b, half, right_means[b], b == kBlocks - 1), weight);
        const Right<T> right{{v.at[0], v.at[1]}};
        multiply_add(sums.recent + 8 * b, left[0], right);
        multiply_add(sums.recent + 8 * b + 4, left[1], right);
      }
    });
#pragma unroll
    for (int e = 0; e < 8 * kBlocks; ++e) {
      store(later * kPanelColumns + e / 8 * kBlockColumns + 2 * lane_t() + e % 2,
            earlier * kPanelColumns + e % 8 / 2 * kBlockColumns + lane_g(), sums.total(e));
    }
  }

  template <int kBlocks>
  __device__ __forceinline__ void run(int later, int earlier) const {
    if (later == earlier) {
      diagonal<kBlocks>(later);
    } else {
      rectangle<kBlocks>(later, earlier);
    }
  }
};

template <class T, Gaps kGaps>
__global__ void __launch_bounds__(kThreads, 2)
    scatter_kernel(Batch batch, Projections projections, Statistics partials, int pairs) {
  const int components = partials.shape.all_components();
  const int64_t job = int64_t{blockIdx.x} * (kThreads / kWarp) + warp_id();
  const auto c = static_cast<int>(job % components);
  const auto index = static_cast<int>(job / components / pairs);
  if (index >= batch.piece_count) return;
  int earlier = static_cast<int>(job / components % pairs);
  int later = 0;
  while (earlier > later) earlier -= ++later;
  const Segment piece = batch.pieces[index];
  const int blocks = ceil_div(piece.width, kBlockColumns) - later * kPanel;
  const int64_t matrix = int64_t{piece.pattern} * components + c;
  const Job<T, kGaps> work{piece,
                           batch.values.as<T>() + piece.values,
                           batch.fills.as<T>() + batch.fill_at(c, piece, 0),
                           batch.scores.as<T>() + batch.score_at(c, piece.slot),
                           static_cast<const Centre<T>*>(projections.centres) +
                               matrix * projections.blocks * kBlockColumns,
                           partials.moments(c) + index * partials.size()};
  if (blocks >= kPanel) work.template run<kPanel>(later, earlier);
  if (blocks == 3) work.template run<3>(later, earlier);
  if (blocks == 2) work.template run<2>(later, earlier);
  if (blocks == 1) work.template run<1>(later, earlier);
}

template <class T>
auto kernel_for(bool patched) {
  return patched ? scatter_kernel<T, Gaps::kFilled> : scatter_kernel<T, Gaps::kNone>;
}

}  // namespace

int scatter_jobs(int columns) { return triangle(ceil_div(columns, kPanelColumns)); }

void scatter_rows(const Batch& batch, const Projections& projections, bool patched,
                  const Statistics& partials, cudaStream_t stream) {
  const int pairs = scatter_jobs(partials.shape.columns);
  const int64_t jobs = int64_t{batch.piece_count} * pairs * partials.shape.all_components();
  const auto kernel =
      batch.values.single ? kernel_for<float>(patched) : kernel_for<double>(patched);
  kernel<<<blocks_for(jobs * kWarp, INT32_MAX), kThreads, 0, stream>>>(batch, projections, partials,
                                                                       pairs);
}

}  // namespace gpuem::kernels
