// The product form's two products on f64 tensor cores, with the features made as they are used.
//
// A block takes up to 32 components, and stages strips of rows while it multiplies the last. For
// the scores a warp owns 32 rows; for the sums, 16 columns of a slice of each strip. Memory traffic
// bounds them with few components or columns, and else tensor cores do.
#include <bit>

#include "diagonal_strips.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = kStripThreads / kWarp;
constexpr int kBlocks = 4;  // of 8 components
constexpr int kGroup = kBlocks * kBlockColumns;
constexpr int kWarpColumns = 2 * kBlockColumns;

struct Parameters {
  DiagonalPass pass;
  Features features;
  Strip strip;
};

/// Two neighbouring rows of a column.
template <bool kGaps>
struct Standardised {
  template <class T>
  __device__ __forceinline__ Standardised(const T* values, const Standard& standard) {
    const Pair<T> x = *reinterpret_cast<const Pair<T>*>(values);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const bool gap = kGaps && is_gap(x.at[i]);
      const double y = (x.at[i] - standard.centre) * standard.scale;
      // Only a gap fails this, or a row without weight whose square could overflow.
      at[i].value = fabs(y) < 1e100 ? y : 0;
      at[i].observed = gap ? 0 : 1;
    }
  }

  Cell<double, kGaps> at[2];
};

template <class T, bool kGaps>
class Scores {
 public:
  __device__ __forceinline__ explicit Scores(const Parameters& job)
      : job_(job),
        first_(static_cast<int>(blockIdx.x) % ceil_div(job.features.pitch, kGroup) * kGroup),
        blocks_(min(kBlocks, (job.features.pitch - first_) / kBlockColumns)) {}

  __device__ __forceinline__ void run(const double* coefficients) {
    const Strip& strip = job_.strip;
    const int columns = job_.pass.mixtures.shape.columns;
    const int first_row =
        static_cast<int>(blockIdx.x) / ceil_div(job_.features.pitch, kGroup) * strip.rows;
    const int slot = job_.pass.batch.first_slot + first_row;
    const auto lines = [&](int buffer) {
      return shared_reals<T>() + buffer * strip.columns * strip.stride;
    };
    Stager<T, kGaps> stager(job_.pass, strip, slot);
    stager.stage(slot, 0, min(strip.columns, columns), lines(0));
    const int own = warp_id() * kSlotGroup + 2 * lane_g();
    for (int first = 0, buffer = 0; first < columns; first += strip.columns, buffer ^= 1) {
      const int next = first + strip.columns;
      await_copies();
      if (next < columns)
        stager.stage(slot, next, min(strip.columns, columns - next), lines(buffer ^ 1));
#pragma unroll 1
      for (int j = first; j < min(next, columns); j += kBlockColumns)
        add(lines(buffer) + own - first * strip.stride, j, coefficients);
    }
    if (first_row + own < job_.pass.batch.slot_count) store(first_row + own, coefficients);
  }

 private:
  static constexpr int kKinds = kGaps ? 3 : 2;

  /// Eight columns from `first`. Those past the last repeat it, and meet zeros.
  __device__ __forceinline__ void add(const T* values, int first, const double* coefficients) {
    const int columns = job_.pass.mixtures.shape.columns;
    const auto read = [&](int tile, int half) {
      const int j = min(first + lane_t() + 4 * half, columns - 1);
      const Standardised<kGaps> cells(values + j * job_.strip.stride + tile * kTileRows,
                                      job_.features.standards[j]);
      if (kSingle<T> && first_ == 0 && first + lane_t() + 4 * half < columns) {
        const auto baseline = static_cast<float>(job_.pass.mixtures.baseline(j));
        for (int i = 0; i < 2; ++i) baselines_[tile][i] += cells.at[i].observed == 0 ? 0 : baseline;
      }
      return cells;
    };
    const Standardised<kGaps> cells[2][2] = {{read(0, 0), read(0, 1)}, {read(1, 0), read(1, 1)}};
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      const auto* const rights =
          reinterpret_cast<const Right<double>*>(
              coefficients + job_.features.fragment_at(first, kKinds, kind, first_)) +
          lane_id();
      const auto left = [&](int tile) -> Left<double> {
        const auto feature = [&](int half, int i) { return cells[tile][half].at[i].feature(kind); };
        return {{feature(0, 0), feature(0, 1), feature(1, 0), feature(1, 1)}};
      };
      const Left<double> lefts[] = {left(0), left(1)};
      Right<double> loaded[kBlocks];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) loaded[b] = rights[min(b, blocks_ - 1) * kWarp];
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        if (b >= blocks_) break;
        multiply_add(sums_[0][b], lefts[0], loaded[b]);
        multiply_add(sums_[1][b], lefts[1], loaded[b]);
      }
    }
  }

  __device__ __forceinline__ void store(int first_row, const double* coefficients) const {
    const int first = first_ + 2 * lane_t();
    const double* const constants =
        coefficients + job_.features.constants_at(job_.pass.mixtures.shape.columns) + first;
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const int row = first_row + e / 2 * kTileRows + e % 2;
      T* const scores =
          job_.pass.batch.scores.template as<T>() + int64_t{row} * job_.features.pitch + first;
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        if (b >= blocks_) break;
        const auto score = [&](int i) {
          const auto sum =
              static_cast<T>(sums_[e / 2][b][e % 2 * 2 + i] + constants[b * kBlockColumns + i]);
          return kSingle<T> ? max(sum, std::numeric_limits<T>::lowest() / 2) : sum;
        };
        *reinterpret_cast<Pair<T>*>(scores + b * kBlockColumns) = {{score(0), score(1)}};
      }
      if (!kSingle<T> || first_ != 0) continue;
      const auto baseline = static_cast<float>(row_sum(baselines_[e / 2][e % 2]));
      if (lane_t() == 0) job_.pass.baselines[row] = baseline;
    }
  }

  const Parameters& job_;
  int first_;  // component
  int blocks_;
  double sums_[2][kBlocks][4] = {};
  float baselines_[2][2] = {};
};

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, 2)
    double_scores_kernel(const __grid_constant__ Parameters job, const double* coefficients) {
  Scores<T, kGaps>(job).run(coefficients);
}

template <class T, bool kGaps>
class Sums {
 public:
  __device__ __forceinline__ explicit Sums(const Parameters& job)
      : job_(job),
        first_(static_cast<int>(blockIdx.x) % ceil_div(job.features.pitch, kGroup) * kGroup),
        blocks_(min(kBlocks, (job.features.pitch - first_) / kBlockColumns)),
        first_column_(static_cast<int>(blockIdx.x) / ceil_div(job.features.pitch, kGroup) *
                      job.strip.columns),
        columns_(min(job.strip.columns, job.pass.mixtures.shape.columns - first_column_)),
        line_(warp_id() / job.strip.slices * kWarpColumns),
        slice_(warp_id() % job.strip.slices) {
    for (int h = 0; h < 2; ++h) standards_[h] = job.features.standards[first_column_ + line(h)];
  }

  __device__ __forceinline__ void run(double* partials) {
    const Strip& strip = job_.strip;
    const Batch& batch = job_.pass.batch;
    const int64_t strips = ceil_div(batch.slot_count, strip.rows);
    const int begin = static_cast<int>(strips * blockIdx.y / gridDim.y) * strip.rows;
    const int end = static_cast<int>(strips * (blockIdx.y + 1) / gridDim.y) * strip.rows;
    const auto lines = [&](int buffer) {
      return shared_reals<T>() + buffer * strip.columns * strip.stride;
    };
    Stager<T, kGaps> stager(job_.pass, strip, batch.first_slot + begin);
    const auto stage = [&](int row, int buffer) {
      if (row >= end) return;
      stager.stage(batch.first_slot + row, first_column_, columns_, lines(buffer));
      fetch_shares(row);
    };
    stage(begin, 0);
    for (int first = begin, buffer = 0; first < end; first += strip.rows, buffer ^= 1) {
      await_copies();
      stage(first + strip.rows, buffer ^ 1);
      const int own = slice_ * kWarpRows;
      if (line_ >= columns_ || first + own >= batch.slot_count) continue;
#pragma unroll 1
      for (int row = own + 2 * lane_t(); row < own + kWarpRows; row += 8)
        add(lines(buffer) + row, first + row);
    }
    report(partials + (int64_t{blockIdx.y} * strip.slices + slice_) * (job_.features.count + 1) *
                          job_.features.pitch);
  }

  static constexpr int kWarpRows = 128 / sizeof(T);  // of a strip

 private:
  /// Lines past the block's last repeat it, and their sums are dropped.
  [[nodiscard]] __device__ __forceinline__ int line(int half) const {
    return min(line_ + half * kBlockColumns + lane_g(), columns_ - 1);
  }

  [[nodiscard]] __device__ __forceinline__ const T* shares(int row) const {
    return job_.pass.batch.scores.template as<T>() + int64_t{row} * job_.features.pitch + first_;
  }

  /// Has L1 hold the strip's responsibilities by the time they are read.
  __device__ __forceinline__ void fetch_shares(int first) const {
    constexpr int kSector = 32 / sizeof(T);
    constexpr int kSectors = kGroup / kSector;
    const int end = min(first + job_.strip.rows, job_.pass.batch.slot_count);
    const int k = static_cast<int>(threadIdx.x) % kSectors * kSector;
    if (k >= blocks_ * kBlockColumns) return;
    for (int row = first + static_cast<int>(threadIdx.x) / kSectors; row < end;
         row += kStripThreads / kSectors)
      asm volatile("prefetch.global.L1 [%0];" ::"l"(shares(row) + k));
  }

  /// Eight rows, of which the lane has `row` and the next.
  __device__ __forceinline__ void add(const T* values, int row) {
    Right<double> rights[kBlocks];
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      const T* const own = shares(row) + min(b, blocks_ - 1) * kBlockColumns + lane_g();
      rights[b] = {{__ldg(own), __ldg(own + job_.features.pitch)}};
      if (first_column_ + line_ == 0) masses_[b] += rights[b].at[0].value + rights[b].at[1].value;
    }
    const auto read = [&](int h) {
      return Standardised<kGaps>(values + line(h) * job_.strip.stride, standards_[h]);
    };
    const Standardised<kGaps> cells[] = {read(0), read(1)};
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      const auto feature = [&](int half, int i) { return cells[half].at[i].feature(kind); };
      const Left<double> left{{feature(0, 0), feature(1, 0), feature(0, 1), feature(1, 1)}};
#pragma unroll
      for (int b = 0; b < kBlocks; ++b) {
        if (b >= blocks_) break;
        multiply_add(sums_[kind][b], left, rights[b]);
      }
    }
  }

  __device__ __forceinline__ void report(double* out) const {
    const int64_t pitch = job_.features.pitch;
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      if (b >= blocks_) break;
      double* const block = out + first_ + b * kBlockColumns;
#pragma unroll
      for (int e = 0; e < 2 * kKinds; ++e) {
        const int j = line_ + e % 2 * kBlockColumns + lane_g();
        const double* const pair = sums_[e / 2][b] + e % 2 * 2;
        if (j >= columns_) continue;
        reinterpret_cast<Pair<double>*>(block + ((first_column_ + j) * kKinds + e / 2) *
                                                    pitch)[lane_t()] = {{pair[0], pair[1]}};
      }
      const double mass = row_sum(masses_[b]);
      if (first_column_ + line_ == 0 && lane_t() == 0)
        block[job_.features.count * pitch + lane_g()] = mass;
    }
  }

  static constexpr int kKinds = kGaps ? 3 : 2;

  const Parameters& job_;
  int first_;  // component
  int blocks_;
  int first_column_;
  int columns_;
  int line_;  // the warp's first
  int slice_;
  Standard standards_[2];
  double sums_[kKinds][kBlocks][4] = {};
  double masses_[kBlocks] = {};
};

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, kGaps ? 1 : 2)
    double_sums_kernel(const __grid_constant__ Parameters job, double* partials) {
  Sums<T, kGaps>(job).run(partials);
}

/// The warps share out the columns, and if those are few the rows too.
Strip summing_strip(int columns, bool single) {
  const int wanted =
      std::min<int>(kWarps, std::bit_ceil<unsigned>(ceil_div(columns, kWarpColumns)));
  const int slices = kWarps / wanted;
  const int rows =
      slices * (single ? Sums<float, false>::kWarpRows : Sums<double, false>::kWarpRows);
  return {.rows = rows, .columns = wanted * kWarpColumns, .slices = slices, .stride = rows + 8};
}

int summing_blocks(const Strip& strip, int columns, const Features& features) {
  return ceil_div(columns, strip.columns) * ceil_div(features.pitch, kGroup);
}

std::size_t two_strips(const Strip& strip, bool single) {
  return (single ? sizeof(float) : sizeof(double)) * 2 * strip.columns * strip.stride;
}

}  // namespace

void score_in_doubles(const DiagonalPass& pass, const Features& features,
                      const double* coefficients, cudaStream_t stream) {
  const bool single = pass.batch.values.single;
  constexpr int kRows = kWarps * kSlotGroup;
  // The strides spread the lanes' reads over the banks.
  const Strip strip{.rows = kRows, .columns = single ? 16 : 8, .stride = kRows + (single ? 8 : 4)};
  const auto kernel = instance(single, pass.gaps, []<class T, bool kGaps>(Instance<T, kGaps>) {
    return double_scores_kernel<T, kGaps>;
  });
  kernel<<<ceil_div(features.pitch, kGroup) * ceil_div(pass.batch.slot_count, kRows), kStripThreads,
           two_strips(strip, single), stream>>>({pass, features, strip}, coefficients);
}

int double_partials(int columns, const Features& features, int multiprocessors) {
  const Strip strip = summing_strip(columns, false);
  return strip.slices *
         filling_divisions(summing_blocks(strip, columns, features), 2 * multiprocessors);
}

int sum_in_doubles(const DiagonalPass& pass, const Features& features, int room, double* partials,
                   cudaStream_t stream) {
  constexpr int kLeastStrips = 4;
  const bool single = pass.batch.values.single;
  const int columns = pass.mixtures.shape.columns;
  const Strip strip = summing_strip(columns, single);
  const int divisions =
      std::min(room / strip.slices, ceil_div(pass.batch.slot_count, kLeastStrips * strip.rows));
  const auto kernel = instance(single, pass.gaps, []<class T, bool kGaps>(Instance<T, kGaps>) {
    return double_sums_kernel<T, kGaps>;
  });
  kernel<<<dim3(summing_blocks(strip, columns, features), divisions), kStripThreads,
           two_strips(strip, single), stream>>>({pass, features, strip}, partials);
  return divisions * strip.slices;
}

}  // namespace gpuem::kernels
