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
};

/// A thread block's components. Its neighbours take the others, with the same `turn`.
struct Group {
  __device__ __forceinline__ explicit Group(const Features& features)
      : turn(static_cast<int>(blockIdx.x) / ceil_div(features.pitch, kGroup)),
        first(static_cast<int>(blockIdx.x) % ceil_div(features.pitch, kGroup) * kGroup),
        blocks(min(kBlocks, (features.pitch - first) / kBlockColumns)) {}

  template <class Body>
  __device__ __forceinline__ void for_blocks(Body body) const {
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      if (b == 0 || b < blocks) body(b);
    }
  }

  int turn;
  int first;
  int blocks;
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

/// What a block has of some columns, to score its rows.
template <class T, bool kGaps>
struct alignas(kVectorBytes) ScoringStage {
  static constexpr int kRows = kWarps * kSlotGroup;
  static constexpr int kSteps = 2;  // of 8 columns
  static constexpr int kColumns = kSteps * kBlockColumns;
  static constexpr int kStride = kRows + 32 / sizeof(T);  // which spreads reads over the banks

  Right<double> coefficients[kSteps][kGaps ? 3 : 2][kBlocks][kWarp];
  Standard standards[kColumns];
  T values[kColumns][kStride];
};

template <class T, bool kGaps>
class Scores {
 public:
  __device__ __forceinline__ Scores(const Parameters& job, const double* coefficients)
      : job_(job),
        coefficients_(coefficients),
        group_(job.features),
        columns_(job.pass.mixtures.shape.columns) {}

  __device__ __forceinline__ void run() {
    const Strip strip{.rows = Stage::kRows, .stride = Stage::kStride};
    const int first_row = group_.turn * Stage::kRows;
    const int slot = job_.pass.batch.first_slot + first_row;
    auto* const stages = shared_reals<Stage>();
    Stager<T, kGaps> stager(job_.pass, strip, slot);
    const auto fetch = [&](int first, Stage& stage) {
      if (first >= columns_) return;
      stager.stage(slot, first, min(Stage::kColumns, columns_ - first), stage.values[0]);
      fetch_terms(first, stage);
    };
    fetch(0, stages[0]);
    const int own = warp_id() * kSlotGroup + 2 * lane_g();
    for (int first = 0, buffer = 0; first < columns_; first += Stage::kColumns, buffer ^= 1) {
      await_copies();
      fetch(first + Stage::kColumns, stages[buffer ^ 1]);
#pragma unroll
      for (int step = 0; step < Stage::kSteps; ++step) {
        if (first + step * kBlockColumns < columns_) add(stages[buffer], first, step, own);
      }
    }
    if (first_row + own < job_.pass.batch.slot_count) store(first_row + own);
  }

 private:
  using Stage = ScoringStage<T, kGaps>;

  static constexpr int kKinds = kGaps ? 3 : 2;

  __device__ __forceinline__ void fetch_terms(int first, Stage& stage) const {
    const int thread = static_cast<int>(threadIdx.x);
    if (thread < min(Stage::kColumns, columns_ - first))
      copy_async(stage.standards + thread, job_.features.standards + first + thread);
    static_assert(kWarps == Stage::kSteps * kBlocks);
    const int step = warp_id() / kBlocks;
    const int b = warp_id() % kBlocks;
    if (b >= group_.blocks || first + step * kBlockColumns >= columns_) return;
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      const int64_t at = job_.features.fragment_at(first + step * kBlockColumns, kKinds, kind,
                                                   group_.first + b * kBlockColumns);
      copy_async(stage.coefficients[step][kind][b] + lane_id(), coefficients_ + at + 2 * lane_id());
    }
  }

  /// Eight columns. Those past the last repeat it, and meet zeros.
  __device__ __forceinline__ void add(const Stage& stage, int first, int step, int row) {
    const auto read = [&](int tile, int half) {
      const int wanted = step * kBlockColumns + lane_t() + 4 * half;
      const int j = min(wanted, columns_ - 1 - first);
      const Standardised<kGaps> cells(stage.values[j] + row + tile * kTileRows, stage.standards[j]);
      if (kSingle<T> && kGaps && group_.first == 0 && j == wanted) {
        const auto baseline = static_cast<float>(job_.pass.mixtures.baseline(first + j));
        for (int i = 0; i < 2; ++i) baselines_[tile][i] += cells.at[i].observed == 0 ? 0 : baseline;
      }
      return cells;
    };
    const Standardised<kGaps> cells[2][2] = {{read(0, 0), read(0, 1)}, {read(1, 0), read(1, 1)}};
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      const auto left = [&](int tile) -> Left<double> {
        const auto feature = [&](int half, int i) { return cells[tile][half].at[i].feature(kind); };
        return {{feature(0, 0), feature(0, 1), feature(1, 0), feature(1, 1)}};
      };
      const Left<double> lefts[] = {left(0), left(1)};
      group_.for_blocks([&](int b) {
        const Right<double> right = stage.coefficients[step][kind][b][lane_id()];
        multiply_add(sums_[0][b], lefts[0], right);
        multiply_add(sums_[1][b], lefts[1], right);
      });
    }
  }

  __device__ __forceinline__ void store(int first_row) const {
    const int first = group_.first + 2 * lane_t();
    const double* const constants = coefficients_ + job_.features.constants_at(columns_) + first;
    const auto row = [&](int e) { return first_row + e / 2 * kTileRows + e % 2; };
    group_.for_blocks([&](int b) {
      const Pair<double> constant =
          *reinterpret_cast<const Pair<double>*>(constants + b * kBlockColumns);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const auto score = [&](int i) {
          const auto sum = static_cast<T>(sums_[e / 2][b][e % 2 * 2 + i] + constant.at[i]);
          return kSingle<T> ? max(sum, std::numeric_limits<T>::lowest() / 2) : sum;
        };
        const int64_t at = int64_t{row(e)} * job_.features.pitch + first + b * kBlockColumns;
        *reinterpret_cast<Pair<T>*>(job_.pass.batch.scores.template as<T>() +
                                    at) = {{score(0), score(1)}};
      }
    });
    if (!kSingle<T> || group_.first != 0) return;
    double whole = 0;
    for (int j = lane_id(); !kGaps && j < columns_; j += kWarp)
      whole += job_.pass.mixtures.baseline(j);
    whole = warp_sum(whole);
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const auto baseline = static_cast<float>(kGaps ? row_sum(baselines_[e / 2][e % 2]) : whole);
      if (lane_t() == 0) job_.pass.baselines[row(e)] = baseline;
    }
  }

  const Parameters& job_;
  const double* coefficients_;
  Group group_;
  int columns_;
  double sums_[2][kBlocks][4] = {};
  float baselines_[2][2] = {};
};

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, 2)
    double_scores_kernel(const __grid_constant__ Parameters job, const double* coefficients) {
  Scores<T, kGaps>(job, coefficients).run();
}

/// From one row's responsibilities in shared memory to the next, which spreads reads over the
/// banks.
template <class T>
constexpr int kShareStride = kGroup + kLanes<T>;

/// The rows of a strip that a warp sums.
template <class T>
constexpr int kWarpRows = 128 / sizeof(T);

/// A strip's values, and then its responsibilities.
template <class T>
GPUEM_HOST_DEVICE int summing_stage(const Strip& strip) {
  return strip.columns * strip.stride + strip.rows * kShareStride<T>;
}

template <class T, bool kGaps>
class Sums {
 public:
  __device__ __forceinline__ Sums(const Parameters& job, const Strip& strip)
      : job_(job),
        strip_(strip),
        group_(job.features),
        first_column_(group_.turn * strip.columns),
        columns_(min(strip.columns, job.pass.mixtures.shape.columns - first_column_)),
        line_(warp_id() / strip.slices * kWarpColumns),
        slice_(warp_id() % strip.slices) {
    for (int h = 0; h < 2; ++h) standards_[h] = job.features.standards[first_column_ + line(h)];
  }

  __device__ __forceinline__ void run(double* partials) {
    const Batch& batch = job_.pass.batch;
    const int64_t strips = ceil_div(batch.slot_count, strip_.rows);
    const int begin = static_cast<int>(strips * blockIdx.y / gridDim.y) * strip_.rows;
    const int end = static_cast<int>(strips * (blockIdx.y + 1) / gridDim.y) * strip_.rows;
    Stager<T, kGaps> stager(job_.pass, strip_, batch.first_slot + begin);
    const auto fetch = [&](int row, int buffer) {
      if (row >= end) return;
      stager.stage(batch.first_slot + row, first_column_, columns_, values(buffer));
      fetch_shares(row, buffer);
    };
    fetch(begin, 0);
    for (int first = begin, buffer = 0; first < end; first += strip_.rows, buffer ^= 1) {
      await_copies();
      fetch(first + strip_.rows, buffer ^ 1);
      const int own = slice_ * kWarpRows<T>;
      if (line_ >= columns_ || first + own >= batch.slot_count) continue;
#pragma unroll 1
      for (int row = 0; row < kWarpRows<T>; row += 8) add(buffer, own + row + 2 * lane_t());
    }
    const int64_t set = int64_t{blockIdx.y} * strip_.slices + slice_;
    report(partials + set * (job_.features.count + 1) * job_.features.pitch);
  }

 private:
  static constexpr int kKinds = kGaps ? 3 : 2;

  /// Lines past the block's last repeat it, and their sums are dropped.
  [[nodiscard]] __device__ __forceinline__ int line(int half) const {
    return min(line_ + half * kBlockColumns + lane_g(), columns_ - 1);
  }

  [[nodiscard]] __device__ __forceinline__ T* values(int buffer) const {
    return shared_reals<T>() + buffer * summing_stage<T>(strip_);
  }
  [[nodiscard]] __device__ __forceinline__ T* shares(int buffer, int row) const {
    return values(buffer) + strip_.columns * strip_.stride + row * kShareStride<T>;
  }

  __device__ __forceinline__ void fetch_shares(int first, int buffer) const {
    constexpr int kVectors = kGroup / kLanes<T>;
    const Batch& batch = job_.pass.batch;
    const int k = static_cast<int>(threadIdx.x) % kVectors * kLanes<T>;
    if (k >= group_.blocks * kBlockColumns) return;
    const T* const from =
        batch.scores.as<T>() + int64_t{first} * job_.features.pitch + group_.first + k;
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x) / kVectors;
         row < min(strip_.rows, batch.slot_count - first); row += kStripThreads / kVectors) {
      copy_async(shares(buffer, row) + k, from + int64_t{row} * job_.features.pitch);
    }
  }

  /// Eight rows, of which the lane has `row` and the next.
  __device__ __forceinline__ void add(int buffer, int row) {
    const auto read = [&](int h) {
      return Standardised<kGaps>(values(buffer) + line(h) * strip_.stride + row, standards_[h]);
    };
    const Standardised<kGaps> cells[] = {read(0), read(1)};
    Left<double> lefts[kKinds];
#pragma unroll
    for (int kind = 0; kind < kKinds; ++kind) {
      const auto feature = [&](int half, int i) { return cells[half].at[i].feature(kind); };
      lefts[kind] = {{feature(0, 0), feature(1, 0), feature(0, 1), feature(1, 1)}};
    }
    const T* const own = shares(buffer, row) + lane_g();
    group_.for_blocks([&](int b) {
      const Right<double> right{{own[b * kBlockColumns], own[b * kBlockColumns + kShareStride<T>]}};
      if (first_column_ + line_ == 0) masses_[b] += right.at[0].value + right.at[1].value;
#pragma unroll
      for (int kind = 0; kind < kKinds; ++kind) multiply_add(sums_[kind][b], lefts[kind], right);
    });
  }

  __device__ __forceinline__ void report(double* out) const {
    const int64_t pitch = job_.features.pitch;
    group_.for_blocks([&](int b) {
      double* const block = out + group_.first + b * kBlockColumns;
#pragma unroll
      for (int e = 0; e < 2 * kKinds; ++e) {
        const int j = line_ + e % 2 * kBlockColumns + lane_g();
        const double* const pair = sums_[e / 2][b] + e % 2 * 2;
        double* const sums = block + ((first_column_ + j) * kKinds + e / 2) * pitch;
        if (j < columns_) reinterpret_cast<Pair<double>*>(sums)[lane_t()] = {{pair[0], pair[1]}};
      }
      const double mass = row_sum(masses_[b]);
      if (first_column_ + line_ == 0 && lane_t() == 0)
        block[job_.features.count * pitch + lane_g()] = mass;
    });
  }

  const Parameters& job_;
  const Strip& strip_;
  Group group_;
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
    double_sums_kernel(const __grid_constant__ Parameters job, const __grid_constant__ Strip strip,
                       double* partials) {
  Sums<T, kGaps>(job, strip).run(partials);
}

/// The warps share out the columns, and if those are few the rows too.
template <class T>
Strip summing_strip(int columns) {
  const int wanted =
      std::min<int>(kWarps, std::bit_ceil<unsigned>(ceil_div(columns, kWarpColumns)));
  const int slices = kWarps / wanted;
  const int rows = slices * kWarpRows<T>;
  return {.rows = rows, .columns = wanted * kWarpColumns, .slices = slices, .stride = rows + 8};
}

int summing_blocks(const Strip& strip, int columns, const Features& features) {
  return ceil_div(columns, strip.columns) * ceil_div(features.pitch, kGroup);
}

}  // namespace

cudaError_t configure_doubles(bool single, bool gaps, int shared_limit) {
  return instance(single, gaps, [&]<class T, bool kGaps>(Instance<T, kGaps>) {
    constexpr auto kShared = cudaFuncAttributeMaxDynamicSharedMemorySize;
    const cudaError_t status =
        cudaFuncSetAttribute(double_scores_kernel<T, kGaps>, kShared, shared_limit);
    if (status != cudaSuccess) return status;
    return cudaFuncSetAttribute(double_sums_kernel<T, kGaps>, kShared, shared_limit);
  });
}

void score_in_doubles(const DiagonalPass& pass, const Features& features,
                      const double* coefficients, cudaStream_t stream) {
  instance(pass.batch.values.single, pass.gaps, [&]<class T, bool kGaps>(Instance<T, kGaps>) {
    using Stage = ScoringStage<T, kGaps>;
    const int blocks =
        ceil_div(features.pitch, kGroup) * ceil_div(pass.batch.slot_count, Stage::kRows);
    double_scores_kernel<T, kGaps>
        <<<blocks, kStripThreads, 2 * sizeof(Stage), stream>>>({pass, features}, coefficients);
  });
}

int double_partials(int columns, const Features& features, int multiprocessors) {
  const Strip strip = summing_strip<double>(columns);
  return strip.slices *
         filling_divisions(summing_blocks(strip, columns, features), 2 * multiprocessors);
}

int sum_in_doubles(const DiagonalPass& pass, const Features& features, int room, double* partials,
                   cudaStream_t stream) {
  return instance(
      pass.batch.values.single, pass.gaps, [&]<class T, bool kGaps>(Instance<T, kGaps>) {
        constexpr int kLeastStrips = 4;
        const int columns = pass.mixtures.shape.columns;
        const Strip strip = summing_strip<T>(columns);
        const int divisions = std::min(room / strip.slices,
                                       ceil_div(pass.batch.slot_count, kLeastStrips * strip.rows));
        double_sums_kernel<T, kGaps>
            <<<dim3(summing_blocks(strip, columns, features), divisions), kStripThreads,
               2 * sizeof(T) * summing_stage<T>(strip), stream>>>({pass, features}, strip,
                                                                  partials);
        return divisions * strip.slices;
      });
}

}  // namespace gpuem::kernels
