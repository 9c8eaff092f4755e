// The scores of screened components, in the direct form, wherever their bounds say that they
// matter.
//
// A block stages a tile of rows, and a warp takes a row. The score with the highest bound sets a
// floor. The warp then lists the components whose bounds reach it, and eight lanes score each.
// Latency bounds it with a few such terms a row, and reading the terms from L2 with many.
#include <cuda_fp16.h>

#include <numbers>

#include "diagonal_panels.hpp"
#include "diagonal_strips.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = kStripThreads / kWarp;
constexpr int kReaders = 8;  // of one component's terms
constexpr int kStride = kTileRows + kLanes<float>;
constexpr int kLongestList = kWarp + 2 * Panels::kBlock;
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// The first blocks are spread over the batch, and count their terms.
constexpr int kProbes = 256;

struct Parameters {
  DiagonalPass pass;
  Panels panels;
  Screen screen;
  int most_probed;
};

__device__ __forceinline__ bool refused(const Screen& screen) {
  return *static_cast<volatile double*>(screen.refusal) != 0;
}

class Row {
 public:
  __device__ Row(const Parameters& job, const float* values, std::uint16_t* list, int at)
      : job_(job), values_(values), list_(list), at_(at), slots_(job.pass.batch.slot_count) {}

  __device__ __forceinline__ void run() {
    if (SlotTerms(job_.pass, job_.pass.batch.first_slot + at_, 0).weight > 0) {
      find_terms();
    } else {
      top_ = 0;
      sum_ = 1;
    }
    report();
  }

 private:
  /// The highest of the row's tops, and the first panel that has it.
  [[nodiscard]] __device__ __forceinline__ float highest(const Panels& panels, int& panel) const {
    float top = kLowest;
    panel = 0;
    for (int own = lane_id(); own < panels.count(); own += kWarp) {
      const float next = panels.tops[int64_t{own} * slots_ + at_];
      if (next > top) panel = own;
      top = fmaxf(top, next);
    }
    const float all = Sharers{kWarp}.largest(top);
    panel = __reduce_min_sync(kAllLanes, top == all ? panel : INT_MAX);
    return all;
  }

  __device__ __forceinline__ void find_terms() {
    const Panels& bounds = job_.screen.bounds;
    int panel = 0;
    floor_ = highest(job_.panels, panel) - kNegligible;
    if (highest(bounds, panel) <= floor_) return;
    list(panel, 0);
    listed_ = min(listed_, 1);
    score<false>();
    for (int first = 0; first < bounds.count(); first += kWarp) {
      const int own = first + lane_id();
      const float top = own < bounds.count() ? bounds.tops[int64_t{own} * slots_ + at_] : kLowest;
      for (unsigned left = __ballot_sync(kAllLanes, top > floor_ ? 1 : 0); left != 0;
           left &= left - 1) {
        const int holder = __ffs(left) - 1;
        list(first + holder, __shfl_sync(kAllLanes, top, holder) - floor_);
        if (listed_ < kWarp) continue;
        if (__any_sync(kAllLanes, refused(job_.screen) ? 1 : 0) != 0) return;
        score<true>();
      }
    }
    score<true>();
  }

  /// Lists the panel's components whose bounds are at most so far below its top.
  __device__ __forceinline__ void list(int panel, float farthest) {
    struct alignas(8) Four {
      __half at[4];
    };
    const Panels& bounds = job_.screen.bounds;
    const int first = panel * bounds.width();
    const bool reads = 4 * lane_id() < bounds.width();
    const auto* const line = reinterpret_cast<const Four*>(&job_.screen.score(first, at_, slots_));
    const Four distances = line[reads ? lane_id() : 0];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int place = first + bounded_place(4 * lane_id() + i);
      const bool near =
          reads && place < bounds.components && __half2float(distances.at[i]) <= farthest;
      const unsigned all = __ballot_sync(kAllLanes, near ? 1 : 0);
      if (near) list_[listed_ + __popc(all & ((1U << lane_id()) - 1))] = place;
      listed_ += __popc(all);
    }
    __syncwarp();
  }

  /// For the group of lanes.
  [[nodiscard]] __device__ __forceinline__ float log_density(int place) const {
    const int columns = job_.pass.mixtures.shape.columns;
    const auto* const terms =
        reinterpret_cast<const Term<float>*>(job_.screen.terms) + int64_t{place} * columns;
    float sum = 0;
#pragma unroll 8
    for (int j = lane_id() % kReaders; j < columns; j += kReaders) {
      const Term<float> term = terms[j];
      const Cell<float, true> cell(values_[j * kStride]);
      sum = fmaf(cell.observed, term.constant, term.add_square(cell, sum));
    }
#pragma unroll
    for (int gap = 1; gap < kReaders; gap *= 2) sum += __shfl_xor_sync(kAllLanes, sum, gap);
    return static_cast<float>(-std::numbers::log2e / 2) * capped(sum);
  }

  /// Empties the list, and raises the floor. Keeping a score overwrites the bounds of its panel.
  template <bool kKeeps>
  __device__ __forceinline__ void score() {
    const Screen& screen = job_.screen;
    if (kKeeps && blockIdx.x < kProbes && lane_id() == 0 &&
        atomicAdd(screen.probed, listed_) + listed_ > job_.most_probed) {
      *screen.refusal = 1;
    }
    float highest = kLowest;
    for (int first = 0; first < listed_; first += kWarp / kReaders) {
      const int own = first + lane_id() / kReaders;
      const int place = list_[min(own, listed_ - 1)];
      const float prior = screen.priors[place];
      const float density = log_density(place);
      highest = fmaxf(highest, density + prior);
      const bool matters = density >= floor_ && prior > kLowest;
      if (kKeeps && own < listed_ && lane_id() % kReaders == 0 && matters)
        keep(place, density + prior);
    }
    floor_ = fmaxf(floor_, Sharers{kWarp}.largest(highest) - kNegligible);
    listed_ = 0;
    __syncwarp();
  }

  __device__ __forceinline__ void keep(int place, float score) {
    const Screen& screen = job_.screen;
    screen.score(place, at_, slots_) = score;
    atomicOr(screen.marks + (int64_t{place} * slots_ + at_) / kWarp, 1U << (at_ % kWarp));
    if (score > top_ || (score == top_ && place < label_)) label_ = place;
    const float top = fmaxf(top_, score);
    sum_ = sum_ * halving(top_ - top) + halving(score - top);
    top_ = top;
  }

  __device__ __forceinline__ void report() const {
    const Panels& panels = job_.panels;
    const float top = Sharers{kWarp}.largest(top_);
    const float sum = warp_sum(sum_ * halving(top_ - top));
    const int label = __reduce_min_sync(kAllLanes, top_ == top ? label_ : INT_MAX);
    const int64_t last = int64_t{panels.count()} * slots_ + at_;
    if (lane_id() == 0) {
      panels.tops[last] = top;
      panels.factors[last] = sum;
      if (panels.labels != nullptr) panels.labels[last] = panels.components + label;
    }
    if (job_.screen.rows == nullptr || top == kLowest) return;
    for (int j = lane_id(); j < job_.pass.mixtures.shape.columns; j += kWarp)
      job_.screen.rows[int64_t{at_} * panels.columns + j] = values_[j * kStride];
  }

  const Parameters& job_;
  const float* values_;
  std::uint16_t* list_;
  int at_;
  int slots_;
  int listed_ = 0;
  float floor_ = kLowest;  // below which a log-density does not matter

  // The lane's own terms add up to 2^top * sum.
  float top_ = kLowest;
  float sum_ = 0;
  int label_ = kMostComponents;
};

__global__ void __launch_bounds__(kStripThreads, 4)
    refine_kernel(const __grid_constant__ Parameters job) {
  __shared__ std::uint16_t lists[kWarps][kLongestList];
  const Batch& batch = job.pass.batch;
  const int block = static_cast<int>(blockIdx.x);
  const int first =
      (block % kProbes * static_cast<int>(gridDim.x / kProbes) + block / kProbes) * kTileRows;
  if (first >= batch.slot_count || __syncthreads_or(refused(job.screen) ? 1 : 0) != 0) return;
  const Strip strip{.rows = kTileRows, .stride = kStride};
  auto* const values = shared_reals<float>();
  const int slot = batch.first_slot + first;
  Stager<float, true>(job.pass, strip, slot)
      .stage(slot, 0, job.pass.mixtures.shape.columns, values);
  await_copies();
#pragma unroll 1
  for (int row = warp_id(); row < kTileRows; row += kWarps)
    Row(job, values + row, lists[warp_id()], first + row).run();
}

__global__ void screen_terms_kernel(DiagonalMixtures mixtures, Screen screen) {
  const int columns = mixtures.shape.columns;
  for_each(int64_t{screen.bounds.components} * columns, [&](int64_t at) {
    const int c = screen.order[at / columns];
    const auto j = static_cast<int>(at % columns);
    reinterpret_cast<Term<float>*>(screen.terms)[at] = Term<float>(mixtures, c, j);
    if (j == 0) screen.priors[at / columns] = mixtures.log_weight(c) * std::numbers::log2e;
  });
}

}  // namespace

void find_screen_terms(const DiagonalMixtures& mixtures, const Screen& screen,
                       cudaStream_t stream) {
  const int64_t count = int64_t{screen.bounds.components} * mixtures.shape.columns;
  screen_terms_kernel<<<blocks_for(count), kThreads, 0, stream>>>(mixtures, screen);
}

void refine_bounds(const DiagonalPass& pass, const Panels& panels, const Screen& screen,
                   int most_terms, cudaStream_t stream) {
  const int tiles = pass.batch.slot_count / kTileRows;
  const int turns = ceil_div(tiles, kProbes);
  refine_kernel<<<turns * kProbes, kStripThreads, panels.columns * kStride * sizeof(float),
                  stream>>>(
      {pass, panels, screen, ceil_div(tiles, turns) * kTileRows * most_terms});
}

}  // namespace gpuem::kernels
