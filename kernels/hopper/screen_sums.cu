// The moments of screened components, from their marked rows alone, in f64.
//
// A block owns a component, a division of the rows and 128 columns, of which a lane has four. Its
// warps take turns at the words of marks. The latency of gathering rows bounds it.
#include "diagonal_strips.cuh"
#include "panel_shares.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = kThreads / kWarp;
constexpr int kOwn = kLanes<float>;  // columns of a lane
constexpr int kColumns = kWarp * kOwn;
constexpr int kAtOnce = 4;  // rows in flight

/// The terms that are left out add up to less than 2^-kNegligible of a component's expected mass.
constexpr double kLeastShare = 0x1p18 / (int64_t{1} << kNegligible);

struct Moments {
  __device__ __forceinline__ void add(double share, const Vector<float>& x) {
    mass += share;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const bool gap = is_gap(x.at[i]);
      const double z = gap ? 0 : x.at[i] - means[i];
      sums[i] = fma(share, z, sums[i]);
      squares[i] = fma(share, gap ? variances[i] : z * z, squares[i]);
    }
  }

  /// Adds the rows at the set bits. Each lane has the share of its own row, and `rows` are its
  /// columns of the first.
  __device__ __forceinline__ void add(unsigned bits, float share, float* rows, int pitch) {
    while (bits != 0) {
      int taken[kAtOnce];
      Vector<float> x[kAtOnce];
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u, bits &= bits - 1) {
        taken[u] = __ffs(bits) - 1;
        if (taken[u] >= 0) x[u] = vector_at(rows + taken[u] * pitch);
      }
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        if (taken[u] >= 0) add(__shfl_sync(kAllLanes, share, taken[u]), x[u]);
      }
    }
  }

  double means[kOwn];
  double variances[kOwn];
  double mass;
  double sums[kOwn];
  double squares[kOwn];
};

__global__ void __launch_bounds__(kThreads, 3)
    marked_sums_kernel(Mixtures mixtures, Panels panels, Screen screen, int slots,
                       double* partials) {
  __shared__ double parts[kWarps][2 * kColumns + 1];
  const int columns = mixtures.shape.columns;
  const int place = static_cast<int>(blockIdx.x);
  const int first_column = static_cast<int>(blockIdx.z) * kColumns;
  // Lanes past the last column repeat some, whose sums are dropped.
  const int column = min(first_column + kOwn * lane_id(), panels.columns - kOwn);
  Moments own{};
  for (int i = 0; i < kOwn; ++i) {
    own.means[i] = mixtures.mean(screen.order[place])[min(column + i, columns - 1)];
    own.variances[i] = mixtures.covariance(screen.order[place])[min(column + i, columns - 1)];
  }
  const int64_t words = slots / kWarp;
  const auto end = static_cast<int>(words * (blockIdx.y + 1) / gridDim.y);
  for (auto first = static_cast<int>(words * blockIdx.y / gridDim.y) + warp_id(); first < end;
       first += kThreads) {
    const int held = first + lane_id() * kWarps;
    const unsigned word = held < end ? screen.marks[place * words + held] : 0;
    for (unsigned left = __ballot_sync(kAllLanes, word != 0 ? 1 : 0); left != 0; left &= left - 1) {
      const int holder = __ffs(left) - 1;
      const unsigned bits = __shfl_sync(kAllLanes, word, holder);
      const int at = (first + holder * kWarps) * kWarp;
      const bool marked = (bits >> lane_id() & 1U) != 0;
      own.add(bits, marked ? marked_share(panels, screen, place, at + lane_id(), slots) : 0,
              screen.rows + int64_t{at} * panels.columns + column, panels.columns);
    }
  }
  if (__syncthreads_or(own.mass != 0 ? 1 : 0) == 0) return;
  double* const part = parts[warp_id()];
  for (int i = 0; i < kOwn; ++i) {
    part[kOwn * lane_id() + i] = own.sums[i];
    part[kColumns + kOwn * lane_id() + i] = own.squares[i];
  }
  if (lane_id() == 0) part[2 * kColumns] = own.mass;
  __syncthreads();
  double* const moments = partials + (int64_t{blockIdx.y} * gridDim.x + place) * (1 + 2 * columns);
  const auto add_up = [&](int from, int to) {
    double sum = 0;
    for (const auto& each : parts) sum += each[from];
    moments[to] += sum;
  };
  const int thread = static_cast<int>(threadIdx.x);
  const int j = first_column + thread % kColumns;
  static_assert(kThreads == 2 * kColumns);
  if (j < columns) add_up(thread, 1 + thread / kColumns * columns + j);
  if (thread == 0 && first_column == 0) add_up(2 * kColumns, 0);
}

__global__ void marked_totals_kernel(Mixtures mixtures, Screen screen, const double* partials,
                                     int divisions, double scale, double weight,
                                     Statistics totals) {
  const int size = totals.moments_size();
  const int64_t all = int64_t{screen.bounds.components} * size;
  for_each(all, [&](int64_t at) {
    double sum = 0;
#pragma unroll 8
    for (int division = 0; division < divisions; ++division) sum += partials[division * all + at];
    const int c = screen.order[at / size];
    totals.moments(c)[at % size] = sum / scale;
    if (at % size == 0 && !(sum / scale >= kLeastShare * weight * mixtures.weight(c)))
      *screen.refusal = 1;
  });
}

}  // namespace

void sum_marked(const DiagonalPass& pass, const Panels& panels, const Screen& screen, int divisions,
                double* partials, cudaStream_t stream) {
  const dim3 grid(screen.bounds.components, divisions, ceil_div(panels.columns, kColumns));
  marked_sums_kernel<<<grid, kThreads, 0, stream>>>(pass.mixtures, panels, screen,
                                                    pass.batch.slot_count, partials);
}

void total_marked(const Mixtures& mixtures, const Screen& screen, const double* partials,
                  int divisions, double scale, double weight, const Statistics& totals,
                  cudaStream_t stream) {
  const int64_t count = int64_t{screen.bounds.components} * totals.moments_size();
  marked_totals_kernel<<<blocks_for(count), kThreads, 0, stream>>>(
      mixtures, screen, partials, divisions, scale, weight, totals);
}

}  // namespace gpuem::kernels
