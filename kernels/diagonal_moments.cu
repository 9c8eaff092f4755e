// Moments of diagonal components in the direct form: from given responsibilities, or fused with the
// E-step where a block can hold a whole model.
//
// A block owns some columns and components, and goes through a division of the rows while the next
// strip arrives. Instruction issue bounds it: the sums take four operations a value and component,
// or five with gaps.
#include <algorithm>

#include "diagonal_sums.cuh"

namespace gpuem::kernels {
namespace {

/// The first slot of a division of the batch, in whole strips.
__device__ int division_slot(const Batch& batch, const Strip& strip, int division, int divisions) {
  const int64_t strips = ceil_div(batch.slot_count, strip.rows);
  return batch.first_slot + static_cast<int>(strips * division / divisions) * strip.rows;
}

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, 2)
    sum_kernel(const __grid_constant__ DiagonalPass pass, const __grid_constant__ Strip strip,
               double* partials) {
  const Batch& batch = pass.batch;
  const Shape& shape = pass.mixtures.shape;
  const int windows = ceil_div(shape.columns, strip.columns);
  const int first_column = blockIdx.x % windows * strip.columns;
  const int first_component = blockIdx.x / windows * strip.components;
  const int columns = min(strip.columns, shape.columns - first_column);
  const int components = min(strip.components, shape.all_components() - first_component);
  const int begin = division_slot(batch, strip, blockIdx.y, gridDim.y);
  const int end = division_slot(batch, strip, blockIdx.y + 1, gridDim.y);
  const auto values = [&](int buffer) {
    return shared_reals<T>() + buffer * (strip.columns + strip.components) * strip.stride;
  };
  const auto shares = [&](int buffer) { return values(buffer) + strip.columns * strip.stride; };
  Stager<T, kGaps> stager(pass, strip, begin);
  const auto stage = [&](int slot, int buffer) {
    const Share<T> share(strip.rows);
    const bool inside = slot + share.row < batch.first_slot + batch.slot_count;
#pragma unroll 1
    for (int k = share.line; k < strip.components; k += share.step) {
      T* const to = shares(buffer) + k * strip.stride + share.row;
      if (inside && k < components) {
        copy_async(to,
                   batch.scores.as<T>() + batch.score_at(first_component + k, slot + share.row));
      } else {
        vector_at(to) = {};
      }
    }
    stager.stage(slot, first_column, columns, values(buffer));
  };

  stage(begin, 0);
  Summer<T, kGaps> summer(pass.mixtures, strip, first_column, columns, first_component, components);
  partials += blockIdx.y * strip.spans() * Statistics{shape}.size();
  for (int slot = begin, buffer = 0; slot < end;) {
    const int run = slot;
    for (; slot < min(end, run + summer.longest_run()); slot += strip.rows, buffer ^= 1) {
      await_copies();
      if (slot + strip.rows < end) stage(slot + strip.rows, buffer ^ 1);
      summer.template add<true>(values(buffer), shares(buffer));
    }
    summer.move_out(pass.mixtures, partials, run == begin);
  }
}

/// One model's E-step on strips, all in shared memory.
template <class T, bool kGaps>
class Expecter {
 public:
  /// Takes (columns + stride + 1) x components and columns more numbers at `memory`.
  __device__ Expecter(const DiagonalPass& pass, const Strip& strip, int model, T* memory)
      : pass_(pass), strip_(strip), model_(model), memory_(memory) {
    const DiagonalMixtures& mixtures = pass.mixtures;
    const int components = mixtures.shape.components;
#pragma unroll 1
    for (int at = threadIdx.x; at < columns() * strip.components; at += kStripThreads) {
      const int c = model * components + min(at % strip.components, components - 1);
      const int column = at / strip.components;
      terms()[at] = Term<T>(mixtures, c, column);
      if (column == 0) log_weights()[at] = at < components ? mixtures.log_weight(c) : -INFINITY;
      if (at % strip.components == 0) baselines()[column] = mixtures.baseline(column);
    }
  }

  [[nodiscard]] __device__ T* shares() const { return memory_; }

  /// Leaves weighted responsibilities in `shares`, and returns a part of the log-likelihood.
  __device__ __forceinline__ double expect(T* values, int first_slot) const {
    const Share<T> share(strip_.rows);
#pragma unroll 1
    for (int first = share.line * kThreadComponents; first < strip_.components;
         first += share.step * kThreadComponents) {
      Scorer<T, kGaps> scorer;
      scorer.add(values + share.row, strip_.stride, terms() + first, strip_.components, columns());
#pragma unroll
      for (int k = 0; k < kThreadComponents; ++k) {
        Vector<T> scores = scorer.scores(k);
        for (T& score : scores.at) score += log_weights()[first + k];
        vector_at(shares() + (first + k) * strip_.stride + share.row) = scores;
      }
    }
    __syncthreads();
    const Sharers sharers{max(1, kStripThreads >> (__ffs(strip_.rows) - 1))};
    double loglik = 0;
#pragma unroll 1
    for (int row = warp_id() * sharers.rows() + sharers.row(); row < strip_.rows;
         row += kStripThreads) {
      loglik += normalise(values + row, shares() + row, first_slot + row, sharers);
    }
    __syncthreads();
    return sharers.part() == 0 ? loglik : 0;
  }

 private:
  [[nodiscard]] __device__ int columns() const { return pass_.mixtures.shape.columns; }
  [[nodiscard]] __device__ Term<T>* terms() const {
    return reinterpret_cast<Term<T>*>(memory_ + strip_.components * strip_.stride);
  }
  [[nodiscard]] __device__ T* log_weights() const {
    return reinterpret_cast<T*>(terms() + columns() * strip_.components);
  }
  [[nodiscard]] __device__ T* baselines() const { return log_weights() + strip_.components; }

  __device__ __forceinline__ double normalise(const T* values, T* scores, int slot,
                                              const Sharers& sharers) const {
    const SlotTerms facts(pass_, slot, model_);
    const auto for_own = [&](auto body) {
#pragma unroll 1
      for (int first = sharers.part() * kThreadComponents; first < strip_.components;
           first += sharers.count * kThreadComponents) {
        T* const own = scores + first * strip_.stride;
        T held[kThreadComponents];
#pragma unroll
        for (int k = 0; k < kThreadComponents; ++k) held[k] = own[k * strip_.stride];
#pragma unroll
        for (int k = 0; k < kThreadComponents; ++k)
          body(first + k, held[k], own[k * strip_.stride]);
      }
    };
    // A component without weight can still be known, so scores are floored.
    constexpr T kLowest = std::numeric_limits<T>::lowest();
    if (facts.known >= 0) {
      for_own([&](int k, T score, T& next) {
        next = facts.allows(k) ? max(score, kLowest) : -INFINITY;
      });
    }
    T top = kLowest;
    for_own([&](int, T score, T&) { top = score > top ? score : top; });
    top = sharers.largest(top);
    T sum = 0;
    for_own([&](int, T score, T& next) { sum += next = decay(score - top); });
    sum = sharers.sum(sum);
    const T factor = static_cast<T>(facts.weight) * reciprocal(sum);
    for_own([&](int, T share, T& next) { next = share * factor; });
    double loglik = top + log(sum);
    if constexpr (kSingle<T>) {
      float observed = 0;
#pragma unroll 1
      for (int j = sharers.part(); j < columns(); j += sharers.count) {
        observed += Cell<T, kGaps>(values[j * strip_.stride]).observed * baselines()[j];
      }
      loglik -= sharers.sum(observed) / 2;
    }
    return facts.weight * loglik;
  }

  const DiagonalPass& pass_;
  const Strip& strip_;
  int model_;
  T* memory_;
};

struct Rider {
  double mixtures[kRidingMixtures];
};

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, 2)
    fused_kernel(const __grid_constant__ DiagonalPass given, const __grid_constant__ Strip strip,
                 bool moments, double* partials, const __grid_constant__ Rider rider) {
  DiagonalPass pass = given;
  if (pass.mixtures.data == nullptr) pass.mixtures.data = rider.mixtures;
  const Shape& shape = pass.mixtures.shape;
  const int model = blockIdx.x;
  const int begin = division_slot(pass.batch, strip, blockIdx.y, gridDim.y);
  const int end = division_slot(pass.batch, strip, blockIdx.y + 1, gridDim.y);
  const auto values = [&](int buffer) {
    return shared_reals<T>() + buffer * strip.columns * strip.stride;
  };
  Stager<T, kGaps> stager(pass, strip, begin);
  stager.stage(begin, 0, shape.columns, values(0));
  const Expecter<T, kGaps> expecter(pass, strip, model, values(2));
  Summer<T, kGaps> summer(pass.mixtures, strip, 0, shape.columns, model * shape.components,
                          shape.components);
  const int64_t size = Statistics{shape}.size();
  partials += blockIdx.y * strip.spans() * size;
  double loglik = 0;
  for (int slot = begin, buffer = 0; slot < end;) {
    const int run = slot;
    for (; slot < min(end, run + summer.longest_run()); slot += strip.rows, buffer ^= 1) {
      await_copies();
      if (slot + strip.rows < end) {
        stager.stage(slot + strip.rows, 0, shape.columns, values(buffer ^ 1));
      }
      loglik += expecter.expect(values(buffer), slot);
      if (moments) summer.template add<false>(values(buffer), expecter.shares());
    }
    if (moments) summer.move_out(pass.mixtures, partials, run == begin);
  }
  loglik = block_sum(loglik);
  if (threadIdx.x < strip.spans()) {
    partials[threadIdx.x * size + model] = threadIdx.x == 0 ? loglik : 0;
  }
}

auto fused_instance(bool single, bool gaps) {
  return instance(single, gaps,
                  []<class T, bool kGaps>(Instance<T, kGaps>) { return fused_kernel<T, kGaps>; });
}

auto sum_instance(bool single, bool gaps) {
  return instance(single, gaps,
                  []<class T, bool kGaps>(Instance<T, kGaps>) { return sum_kernel<T, kGaps>; });
}

}  // namespace

std::size_t strip_bytes(const Strip& strip, Stage stage, bool single) {
  const std::size_t values = std::size_t{2} * strip.columns * strip.stride;
  const std::size_t shares = std::size_t{1} * strip.components * strip.stride;
  const std::size_t terms = std::size_t{kTermReals} * strip.columns * strip.components;
  const std::size_t real = single ? sizeof(float) : sizeof(double);
  if (stage == Stage::kScores) return (values + 2 * terms) * real;
  if (stage == Stage::kMoments) return (values + 2 * shares) * real;
  return (values + shares + terms + strip.components + strip.columns) * real;
}

cudaError_t configure_moments(Stage stage, bool single, bool gaps, int shared_limit) {
  const auto allow = [&](auto kernel) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit);
  };
  return stage == Stage::kFused ? allow(fused_instance(single, gaps))
                                : allow(sum_instance(single, gaps));
}

void fused_diagonal(const DiagonalPass& pass, const Strip& strip, int divisions, bool moments,
                    bool on_host, double* partials, cudaStream_t stream) {
  DiagonalPass launched = pass;
  Rider rider;
  if (on_host) {
    std::copy_n(pass.mixtures.data, pass.mixtures.whole_size(), rider.mixtures);
    launched.mixtures.data = nullptr;
  }
  const bool single = pass.batch.values.single;
  const auto kernel = fused_instance(single, pass.gaps);
  kernel<<<dim3(pass.mixtures.shape.models, divisions), kStripThreads,
           strip_bytes(strip, Stage::kFused, single), stream>>>(launched, strip, moments, partials,
                                                                rider);
}

void sum_diagonal(const DiagonalPass& pass, const Strip& strip, int divisions, double* partials,
                  cudaStream_t stream) {
  const Shape& shape = pass.mixtures.shape;
  const int blocks =
      ceil_div(shape.columns, strip.columns) * ceil_div(shape.all_components(), strip.components);
  const bool single = pass.batch.values.single;
  const auto kernel = sum_instance(single, pass.gaps);
  kernel<<<dim3(blocks, divisions), kStripThreads, strip_bytes(strip, Stage::kMoments, single),
           stream>>>(pass, strip, partials);
}

}  // namespace gpuem::kernels
