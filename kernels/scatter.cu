// The weighted moments of centred rows of any width.
//
// Columns come in panels of 64. A warp owns one piece of rows, one component, and either a panel's
// triangle or the rectangle of a panel against 32 later columns, and keeps those sums in registers.
// Neighbouring warps take other components of the same rows, and each fetches a tile ahead, so
// reads hit L1. Tiles whose responsibilities are all zero are skipped. Tensor cores bound it.
#include "moments.cuh"
#include "pass.hpp"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = 4;
constexpr int kPanel = 8;  // blocks
constexpr int kStrip = 4;  // blocks of a rectangle's later columns

/// Blocks of columns, from the first.
struct Span {
  int first;
  int blocks;
};

/// Job number `index` has the later columns against the earlier, or the triangle if they are equal.
/// A narrower table's jobs are the first of a wider one's.
struct Columns {
  __device__ Columns(int index, int width) {
    int panel = 0;
    while (index > 2 * panel) index -= 2 * panel++ + 1;
    const bool triangle = index == 0;
    const int first = panel * kPanel + (index > panel ? kStrip : 0);
    later = {first, min(ceil_div(width, kBlockColumns) - first, triangle ? kPanel : kStrip)};
    earlier = triangle ? later : Span{(index - 1) % panel * kPanel, kPanel};
  }

  Span earlier;
  Span later;
};

template <class T, Gaps kGaps>
struct Job {
  Segment piece;
  Columns columns;
  const T* values;
  const T* fills;
  const T* weights;
  const Centre<T>* centres;
  double* moments;

  [[nodiscard]] __device__ __forceinline__ Tile<T, kGaps> tile(int row, const Span& span) const {
    return {opaque(values + int64_t{row} * piece.width + span.first * kBlockSize),
            opaque(fills + int64_t{row} * piece.capacity),
            piece.width - span.first * kBlockColumns};
  }

  __device__ __forceinline__ void fetch(int row, const Span& span) const {
    const Tile<T, kGaps> ahead = tile(row, span);
    prefetch(ahead.values, min(ahead.width, span.blocks * kBlockColumns) * kTileRows);
  }

  /// Calls `add(row, half, weights)` for each half of each tile that matters. Returns the lane's
  /// mass.
  template <class Sums, class Add>
  __device__ __forceinline__ double for_each_row(Sums& sums, Add add) const {
    constexpr int kEach = kTileRows / 2;
    double mass = 0;
    for (int first = 0; first < piece.rows; first += kWarp * kEach) {
      const int mine = first + lane_id() * kEach;
      double sum = 0;
#pragma unroll
      for (int i = 0; i < kEach; i += 2) {
        if (mine >= piece.rows) break;
        const auto pair = *reinterpret_cast<const Pair<T>*>(weights + mine + i);
        sum += pair.at[0] + pair.at[1];
      }
      mass += sum;
      const unsigned halves = __ballot_sync(kAllLanes, sum != 0);
      for (unsigned wanted = (halves | halves >> 1U) & 0x55555555U; wanted != 0;) {
        const int row = first + (__ffs(static_cast<int>(wanted)) - 1) * kEach;
        wanted &= wanted - 1;
        const int next =
            first + (wanted != 0 ? __ffs(static_cast<int>(wanted)) - 1 : kWarp) * kEach;
        if (next < piece.rows) {
          fetch(next, columns.earlier);
          if (columns.later.first != columns.earlier.first) fetch(next, columns.later);
          if (kGaps == Gaps::kFilled) prefetch(tile(next, {}).fills, kTileRows * piece.capacity);
        }
#pragma unroll 1
        for (int half = 0; half < 2; ++half) {
          add(row, half,
              *reinterpret_cast<const Pair<T>*>(weights + row + Tile<T, kGaps>::summed_row(half)));
        }
      }
      sums.settle();
    }
    return mass;
  }

  template <int kBlocks>
  __device__ __forceinline__ void load_centres(Centre<T> (&means)[kBlocks],
                                               const Span& span) const {
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      means[b] = centres[min((span.first + b) * kBlockColumns + lane_g(), piece.width - 1)];
    }
  }

  /// j = -1 stands for the constant 1.
  __device__ __forceinline__ void store(int i, int j, double value) const {
    if (i < piece.width) moments[triangle(i + 1) + j + 1] = value;
  }

  template <int kBlocks>
  __device__ __forceinline__ void diagonal() const {
    Centre<T> means[kBlocks];
    load_centres(means, columns.later);
    Triangle<T, kBlocks> sums;
    double mass = for_each_row(sums, [&](int row, int half, const Pair<T>& weight) {
      Pair<T> z[kBlocks];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        z[b] = tile(row, columns.later).column(b, half, means[b], b == kBlocks - 1);
      }
      sums.add(z, weight);
    });
    const int first = columns.later.first * kBlockColumns;
    sums.report(
        [&](int i, int j, double value) { store(first + i, j < 0 ? j : first + j, value); });
    mass = warp_sum(mass);
    if (first == 0 && lane_id() == 0) store(-1, -1, mass);
  }

  template <int kBlocks>
  __device__ __forceinline__ void rectangle() const {
    Centre<T> earlier[kPanel];
    Centre<T> later[kBlocks];
    load_centres(earlier, columns.earlier);
    load_centres(later, columns.later);
    Running<T, 2 * kPanel * kBlocks> sums;
    for_each_row(sums, [&](int row, int half, const Pair<T>& weight) {
      Right<T> right[kBlocks];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        const Pair<T> v =
            weighed(tile(row, columns.later).column(b, half, later[b], b == kBlocks - 1), weight);
        right[b] = {{v.at[0], v.at[1]}};
      }
      const auto column = [&](int a) {
        return tile(row, columns.earlier).column(a, half, earlier[a], false);
      };
#pragma unroll
      for (int a = 0; a < kPanel; a += 2) {
        const Left<T> left = stacked(column(a), column(a + 1));
#pragma unroll
        for (int b = 0; b < kBlocks; ++b)
          multiply_add(sums.recent + 2 * (b * kPanel + a), left, right[b]);
      }
    });
#pragma unroll
    for (int e = 0; e < 2 * kPanel * kBlocks; ++e) {
      store((columns.later.first + e / 2 / kPanel) * kBlockColumns + 2 * lane_t() + e % 2,
            (columns.earlier.first + e / 2 % kPanel) * kBlockColumns + lane_g(), sums.total(e));
    }
  }

  /// Runs the code for this many later blocks, or tries fewer.
  template <int kBlocks>
  __device__ __forceinline__ void run() const {
    if (columns.later.blocks < kBlocks) {
      if constexpr (kBlocks > 1) run<kBlocks - 1>();
    } else if (columns.later.first == columns.earlier.first) {
      diagonal<kBlocks>();
    } else if constexpr (kBlocks <= kStrip) {
      rectangle<kBlocks>();
    }
  }
};

template <class T, Gaps kGaps>
__global__ void __launch_bounds__(kWarps* kWarp, 2)
    scatter_kernel(Batch batch, Projections projections, Statistics partials, int jobs) {
  const int components = partials.shape.all_components();
  const int64_t job = int64_t{blockIdx.x} * kWarps + warp_id();
  const auto c = static_cast<int>(job % components);
  const auto index = static_cast<int>(job / components / jobs);
  if (index >= batch.piece_count) return;
  const Segment piece = batch.pieces[index];
  const int64_t matrix = int64_t{piece.pattern} * components + c;
  const Job<T, kGaps> work{piece,
                           {static_cast<int>(job / components % jobs), piece.width},
                           batch.values.as<T>() + piece.values,
                           batch.fills.as<T>() + batch.fill_at(c, piece, 0),
                           batch.scores.as<T>() + batch.score_at(c, piece.slot),
                           static_cast<const Centre<T>*>(projections.centres) +
                               matrix * projections.blocks * kBlockColumns,
                           partials.moments(c) + index * partials.size()};
  work.template run<kPanel>();
}

template <class T>
auto kernel_for(bool patched) {
  return patched ? scatter_kernel<T, Gaps::kFilled> : scatter_kernel<T, Gaps::kNone>;
}

}  // namespace

int scatter_jobs(int columns) {
  const int whole = (ceil_div(columns, kBlockColumns) - 1) / kPanel;
  const int rest = ceil_div(columns, kBlockColumns) - whole * kPanel;
  return whole * whole + 1 + whole * ceil_div(rest, kStrip);
}

void scatter_rows(const Batch& batch, const Projections& projections, bool patched,
                  const Statistics& partials, cudaStream_t stream) {
  const int jobs = scatter_jobs(partials.shape.columns);
  const int64_t warps = int64_t{batch.piece_count} * jobs * partials.shape.all_components();
  const auto kernel =
      batch.values.single ? kernel_for<float>(patched) : kernel_for<double>(patched);
  kernel<<<static_cast<unsigned>(ceil_div<int64_t>(warps, kWarps)), kWarps * kWarp, 0, stream>>>(
      batch, projections, partials, jobs);
}

}  // namespace gpuem::kernels
