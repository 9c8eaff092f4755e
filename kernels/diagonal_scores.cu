// Scores of diagonal components in the direct form, for any number of columns and components.
//
// A block owns a strip of rows and components, and goes through the columns while the next ones
// arrive. A thread owns a vector of rows and four components. Arithmetic bounds it: three
// operations a value and component, or four with gaps.
#include "diagonal_strips.cuh"

namespace gpuem::kernels {
namespace {

template <class T>
__global__ void terms_kernel(DiagonalMixtures mixtures, int pitch, Term<T>* terms) {
  for_each(int64_t{pitch} * mixtures.shape.columns, [&](int64_t at) {
    const int c = min(static_cast<int>(at % pitch), mixtures.shape.all_components() - 1);
    terms[at] = Term<T>(mixtures, c, static_cast<int>(at / pitch));
  });
}

/// Scores are summed in runs of about this many columns, which keeps their rounding small.
constexpr int kLongestRun = 256;

template <class T, bool kGaps>
__device__ __forceinline__ void store_scores(const DiagonalPass& pass,
                                             const Scorer<T, kGaps>& scorer, int first_component,
                                             int slot, bool add) {
#pragma unroll
  for (int k = 0; k < kThreadComponents; ++k) {
    if (first_component + k >= pass.mixtures.shape.all_components()) break;
    Vector<T>& stored =
        vector_at(pass.batch.scores.as<T>() + pass.batch.score_at(first_component + k, slot));
    Vector<T> scores = scorer.scores(k);
#pragma unroll
    for (int i = 0; i < kLanes<T>; ++i) {
      if (!add) break;
      scores.at[i] = max(scores.at[i] + stored.at[i], std::numeric_limits<T>::lowest() / 2);
    }
    stored = scores;
  }
}

template <class T, bool kGaps>
__global__ void __launch_bounds__(kStripThreads, 3)
    score_kernel(const __grid_constant__ DiagonalPass pass, const __grid_constant__ Strip strip,
                 Reals all_terms, int pitch) {
  const Batch& batch = pass.batch;
  const int columns = pass.mixtures.shape.columns;
  const int first_component = blockIdx.x % (pitch / strip.components) * strip.components;
  const int first_row = blockIdx.x / (pitch / strip.components) * strip.rows;
  const int line = strip.components * kTermReals;
  const auto values = [&](int buffer) {
    return shared_reals<T>() + buffer * strip.columns * (strip.stride + line);
  };
  const auto terms = [&](int buffer) { return values(buffer) + strip.columns * strip.stride; };
  Stager<T, kGaps> stager(pass, strip, batch.first_slot + first_row);
  const Share<T> copier(line);
  const auto stage = [&](int first, int buffer) {
    const int count = min(strip.columns, columns - first);
#pragma unroll 1
    for (int j = copier.line; j < count; j += copier.step) {
      const int64_t term = int64_t{first + j} * pitch + first_component;
      copy_async(terms(buffer) + j * line + copier.row,
                 all_terms.as<T>() + term * kTermReals + copier.row);
    }
    stager.stage(batch.first_slot + first_row, first, count, values(buffer));
  };

  const Share<T> share(strip.rows);
  const int own = share.line * kThreadComponents;
  const int row = first_row + share.row;
  Scorer<T, kGaps> scorer;
  Vector<T> baselines{};
  stage(0, 0);
  for (int first = 0, stored = 0, buffer = 0; first < columns; buffer ^= 1) {
    const int count = min(strip.columns, columns - first);
    await_copies();
    if (first + count < columns) stage(first + count, buffer ^ 1);
    scorer.add(values(buffer) + share.row, strip.stride,
               reinterpret_cast<const Term<T>*>(terms(buffer)) + own, strip.components, count);
    for (int j = 0; kSingle<T> && first_component + own == 0 && j < count; ++j) {
      const Vector<T> x = vector_at(values(buffer) + j * strip.stride + share.row);
      const auto baseline = static_cast<T>(pass.mixtures.baseline(first + j));
      for (int i = 0; i < kLanes<T>; ++i) {
        baselines.at[i] += Cell<T, kGaps>(x.at[i]).observed * baseline;
      }
    }
    first += count;
    if (first < min(columns, stored + kLongestRun) || row >= batch.slot_count) continue;
    store_scores(pass, scorer, first_component + own, batch.first_slot + row, stored > 0);
    scorer = {};
    stored = first;
  }
  if constexpr (kSingle<T>) {
    if (first_component + own != 0 || row >= batch.slot_count) return;
    vector_at(pass.baselines + row) = baselines;
  }
}

}  // namespace

void find_terms(const DiagonalMixtures& mixtures, const Strip& strip, const Reals& terms,
                cudaStream_t stream) {
  const int pitch = round_up(mixtures.shape.all_components(), strip.components);
  const unsigned blocks = blocks_for(int64_t{pitch} * mixtures.shape.columns);
  if (terms.single) {
    terms_kernel<<<blocks, kThreads, 0, stream>>>(mixtures, pitch, terms.as<Term<float>>());
  } else {
    terms_kernel<<<blocks, kThreads, 0, stream>>>(mixtures, pitch, terms.as<Term<double>>());
  }
}

void score_diagonal(const DiagonalPass& pass, const Strip& strip, const Reals& terms,
                    cudaStream_t stream) {
  const int groups = ceil_div(pass.mixtures.shape.all_components(), strip.components);
  const auto kernel =
      instance(terms.single, pass.gaps,
               []<class T, bool kGaps>(Instance<T, kGaps>) { return score_kernel<T, kGaps>; });
  kernel<<<groups * ceil_div(pass.batch.slot_count, strip.rows), kStripThreads,
           strip_bytes(strip, Stage::kScores, terms.single), stream>>>(pass, strip, terms,
                                                                       groups * strip.components);
}

}  // namespace gpuem::kernels
