// What goes into and comes out of the matrix products of the product form.
//
// With y a standardised value, m a component's mean in the same units and p its precision there,
// the value adds p m y - p (y^2 - 1) / 2 and a constant to the score. Taking 1 from the squares
// keeps the running sums of both products small. Memory traffic bounds the kernels that go through
// rows.
#include <cuda_fp16.h>

#include <utility>

#include "diagonal_panels.hpp"
#include "diagonal_strips.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kFeatureRows = 256;
constexpr int kFeatureColumns = 16;

/// Four numbers as sums of two fp16 parts.
struct Split {
  __device__ explicit Split(const Vector<float>& x) {
#pragma unroll
    for (int i = 0; i < kLanes<float>; ++i) {
      high.at[i] = __float2half_rn(x.at[i]);
      low.at[i] = __float2half_rn(x.at[i] - __half2float(high.at[i]));
    }
  }

  struct alignas(8) Halves {
    __half at[kLanes<float>];
  };

  Halves high;
  Halves low;
};

/// Writes a thread's rows of the features.
struct Lines {
  template <bool kGaps>
  __device__ __forceinline__ void store(int column, const Cell<float, kGaps> (&cells)[4]) const {
    constexpr int kKinds = kGaps ? 3 : 2;
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      Vector<float> features;
#pragma unroll
      for (int i = 0; i < 4; ++i) features.at[i] = cells[i].feature(kind);
      const Split split(features);
      const int line = column * kKinds + kind;
      halves(line) = halves(2 * count + line) = split.high;
      halves(count + line) = split.low;
    }
    if (column == 0) halves(3 * count) = Split(vector_of(1.0F)).high;
  }

  [[nodiscard]] __device__ int64_t offset(int line) const { return int64_t{line} * slots + row; }
  [[nodiscard]] __device__ Split::Halves& halves(int line) const {
    return *reinterpret_cast<Split::Halves*>(static_cast<__half*>(data) + offset(line));
  }

  void* data;
  int count;
  int slots;
  int row;
};

/// Writes a thread's rows as the values of Panels.
struct Tiles {
  template <bool kGaps>
  __device__ __forceinline__ void store(int column, const Cell<float, kGaps> (&cells)[4]) const {
    Vector<float> y;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      y.at[i] = cells[i].observed == 0 ? gap_value<float>() : cells[i].value;
    vector_at(data + int64_t{row - row % kTileRows} * columns +
              tile_offset(row % kTileRows, column)) = y;
  }

  float* data;
  int columns;
  int row;
};

template <bool kGaps, class Out>
__global__ void __launch_bounds__(kStripThreads)
    features_kernel(const __grid_constant__ DiagonalPass pass, Features features, Out out) {
  __shared__ __align__(kVectorBytes) float values[kFeatureColumns * kFeatureRows];
  const Batch& batch = pass.batch;
  const Strip strip{.rows = kFeatureRows, .stride = kFeatureRows};
  const int first_slot = batch.first_slot + blockIdx.x * kFeatureRows;
  const int first = blockIdx.y * kFeatureColumns;
  const int columns = min(kFeatureColumns, pass.mixtures.shape.columns - first);
  Stager<float, kGaps>(pass, strip, first_slot).stage(first_slot, first, columns, values);
  await_copies();
  const Share<float> share(kFeatureRows);
  out.row = first_slot - batch.first_slot + share.row;
  if (out.row >= batch.slot_count) return;
  Vector<float> baselines{};
  for (int j = share.line; j < columns; j += share.step) {
    const Standard standard = features.standards[first + j];
    const Vector<float> x = vector_at(values + j * kFeatureRows + share.row);
    Cell<float, kGaps> cells[kLanes<float>];
#pragma unroll
    for (int i = 0; i < kLanes<float>; ++i) {
      Cell<float, kGaps>& cell = cells[i] = Cell<float, kGaps>(x.at[i]);
      const float y = cell.from(standard.centre) * static_cast<float>(standard.scale);
      // Only rows without weight lie so far out.
      constexpr float kLimit = kFarthest;
      cell.value = min(max(y, -kLimit), kLimit);
      baselines.at[i] += cell.observed * static_cast<float>(pass.mixtures.baseline(first + j));
    }
    out.store(first + j, cells);
  }
  // The sums are exact, so their order does not matter.
  for (int i = 0; i < kLanes<float>; ++i) atomicAdd(pass.baselines + out.row + i, baselines.at[i]);
}

/// What a value adds to a score, for each kind of feature.
struct Coefficients {
  /// `peak` is the score at the mean.
  static __device__ Coefficients exact(double mean, double precision, double peak) {
    return {{precision * mean, -precision / 2, peak - precision * (1 + mean * mean) / 2}};
  }

  /// Never less than the true ones add, though each number of the products is rounded to fp16.
  static __device__ Coefficients bounding(double mean, double precision, double peak) {
    constexpr double kLargestMagnitude = 256;  // a wider component has a higher density
    constexpr double kRounding = 0x1.4p-11;
    mean = fmin(fmax(mean, -kFarthest), kFarthest);
    precision = fmin(precision, kLargestMagnitude / (1 + mean * mean));
    Coefficients result = exact(mean, precision, peak);
    result.of[1] += 2 * kRounding * precision;
    result.of[2] += kRounding * (precision * (3 + mean * mean) + fabs(result.of[2]));
    return result;
  }

  double of[3];
};

/// A block owns a place.
__global__ void __launch_bounds__(kThreads)
    coefficients_kernel(DiagonalMixtures mixtures, Features features, Partition partition,
                        void* out, Softmax softmax) {
  const int place = blockIdx.x;
  const int c = partition.component(place);
  const bool bounds = place >= partition.multiplied;
  const int each = features.count / mixtures.shape.columns;
  auto* const doubles = static_cast<double*>(out);
  const auto store = [&](int column, int kind, double value) {
    if (!features.halves)
      return void(doubles[features.fragment_at(column, each, kind, place)] = value);
    const int64_t at = int64_t{each * column + kind} * features.pitch + place;
    const int64_t part = int64_t{features.count} * features.pitch;
    const Split split({{static_cast<float>(value * (bounds ? kBoundScale : kCoefficientScale))}});
    auto* const halves = static_cast<__half*>(out) + at;
    halves[0] = split.low.at[0];
    halves[part] = halves[2 * part] = split.high.at[0];
  };
  double constants = 0;
  for (int j = threadIdx.x; j < mixtures.shape.columns; j += kThreads) {
    const auto [centre, scale] = features.standards[j];
    const double variance = mixtures.covariance(c)[j];
    const double mean = (mixtures.mean(c)[j] - centre) * scale;
    const double precision = 1 / (variance * scale * scale);
    const double peak = (mixtures.baseline(j) - kLog2Pi - log(variance)) / 2;
    const Coefficients own = bounds ? Coefficients::bounding(mean, precision, peak)
                                    : Coefficients::exact(mean, precision, peak);
    for (int kind = 0; kind < each; ++kind) store(j, kind, own.of[kind]);
    if (each == 2) constants += own.of[2];
  }
  constants = block_sum(constants);
  if (threadIdx.x != 0) return;
  // It may be far larger than the scores, which f32 rows keep in f32.
  if (!features.halves)
    doubles[features.constants_at(mixtures.shape.columns) + place] = std::exchange(constants, 0);
  softmax.constants.store(place, constants);
  const bool weighted = !bounds || mixtures.weight(c) == 0;
  softmax.priors.store(place, constants + (weighted ? mixtures.log_weight(c) : 0));
}

/// A block owns a warp's worth of sums, and its warps take turns at the groups.
__global__ void __launch_bounds__(kThreads)
    add_kernel(const float* products, int groups, Features features, double* sums) {
  constexpr int kWarps = kThreads / kWarp;
  __shared__ double parts[kWarps][kWarp];
  const int64_t part = int64_t{features.count} * features.pitch;
  const int64_t size = part + features.pitch;
  const int64_t at = int64_t{blockIdx.x} * kWarp + lane_id();
  double sum = 0;
#pragma unroll 4
  for (int group = at < size ? warp_id() : groups; group < groups; group += kWarps) {
    const float* const own = products + group * (part + 2 * size) + at;
    const float small = (at < part ? own[0] : 0) + own[part + size] / float{kLowScale};
    sum += double{own[part]} + small;
  }
  parts[warp_id()][lane_id()] = sum;
  __syncthreads();
  if (warp_id() != 0 || at >= size) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += parts[warp][lane_id()];
  sums[at] += sum;
}

__global__ void centre_kernel(Mixtures mixtures, Features features, Partition partition,
                              const double* sums, double scale, Trust trust, Statistics totals) {
  const int columns = mixtures.shape.columns;
  const int each = features.count / columns;
  for_each(int64_t{partition.multiplied} * columns, [&](int64_t at) {
    const auto place = static_cast<int>(at / columns);
    const int c = partition.component(place);
    const auto j = static_cast<int>(at % columns);
    const auto sum = [&](int line) { return sums[int64_t{line} * features.pitch + place] / scale; };
    const Standard standard = features.standards[j];
    const double unit = 1 / standard.scale;
    const double mean = (mixtures.mean(c)[j] - standard.centre) * standard.scale;
    const double mass = sum(features.count);
    const double observed = each == 3 ? sum(each * j + 2) : mass;
    const double linear = sum(each * j);
    const double square = sum(each * j + 1) + observed;
    const double pull = (linear - mean * observed) * unit;
    const double squares = (square - mean * (2 * linear - mean * observed)) * unit * unit +
                           (mass - observed) * mixtures.covariance(c)[j];
    double* const moments = totals.moments(c);
    if (j == 0) moments[0] = mass;
    moments[1 + j] = pull;
    moments[1 + columns + j] = squares;
    if (mixtures.weight(c) == 0 && mass == 0) return;
    const double spread = squares - pull * pull / mass;
    const double magnitude = mass > trust.least_mass && spread > 0 && isfinite(square)
                                 ? (mass + square) * unit * unit / spread
                                 : HUGE_VAL;
    if (magnitude < trust.most_magnitude) return;
    // Positive doubles are ordered as their bits are.
    atomicMax(reinterpret_cast<long long*>(trust.doubts + c), __double_as_longlong(magnitude));
  });
}

dim3 feature_grid(const DiagonalPass& pass) {
  return dim3(ceil_div(pass.batch.slot_count, kFeatureRows),
              ceil_div(pass.mixtures.shape.columns, kFeatureColumns));
}

}  // namespace

void find_coefficients(const DiagonalMixtures& mixtures, const Features& features,
                       const Partition& partition, void* coefficients, const Softmax& softmax,
                       cudaStream_t stream) {
  coefficients_kernel<<<mixtures.shape.all_components(), kThreads, 0, stream>>>(
      mixtures, features, partition, coefficients, softmax);
}

void find_features(const DiagonalPass& pass, const Features& features, void* lines,
                   cudaStream_t stream) {
  const auto kernel = pass.gaps ? features_kernel<true, Lines> : features_kernel<false, Lines>;
  kernel<<<feature_grid(pass), kStripThreads, 0, stream>>>(
      pass, features, {lines, features.count, pass.batch.slot_count});
}

void standardise_rows(const DiagonalPass& pass, const Features& features, const Panels& panels,
                      cudaStream_t stream) {
  const auto kernel = pass.gaps ? features_kernel<true, Tiles> : features_kernel<false, Tiles>;
  kernel<<<feature_grid(pass), kStripThreads, 0, stream>>>(pass, features,
                                                           {panels.values, panels.columns});
}

void add_split_products(const float* products, int groups, const Features& features, double* sums,
                        cudaStream_t stream) {
  const int64_t size = int64_t{features.count + 1} * features.pitch;
  add_kernel<<<static_cast<unsigned>(ceil_div<int64_t>(size, kWarp)), kThreads, 0, stream>>>(
      products, groups, features, sums);
}

void centre_sums(const Mixtures& mixtures, const Features& features, const Partition& partition,
                 const double* sums, double scale, const Trust& trust, const Statistics& totals,
                 cudaStream_t stream) {
  const int64_t cells = int64_t{partition.multiplied} * mixtures.shape.columns;
  centre_kernel<<<blocks_for(cells), kThreads, 0, stream>>>(mixtures, features, partition, sums,
                                                            scale, trust, totals);
}

}  // namespace gpuem::kernels
