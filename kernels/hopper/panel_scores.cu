// The scores of diagonal components in the product form, and the part of the softmax within a
// panel. Or, from the high parts alone, the bounds of screened ones.
//
// A block keeps one panel's coefficients in shared memory, and each group of its warps takes 64
// rows at a time. Neighbouring blocks take the other panels of the same rows, so reads hit L2.
// Tensor cores bound it.
#include <numbers>

#include "diagonal_panels.hpp"
#include "diagonal_strips.cuh"
#include "warpgroup.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kGroups = 4;
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// One kind of feature of 16 columns, against 64 components.
struct Coefficients {
  GroupRight high;
  GroupRight low;
};

struct Parameters {
  Panels panels;
  Features features;
  const __half* coefficients;
  const float* priors;
  int columns;
  int count;  // of the panels
  int slots;
};

template <int kBlocks, int kKinds, bool kBounds>
class Scores {
 public:
  __device__ __forceinline__ Scores(const Parameters& pass, Coefficients* coefficients,
                                    float* priors)
      : pass_(pass),
        coefficients_(coefficients),
        priors_(priors),
        panel_(static_cast<int>(blockIdx.x) % pass.count),
        steps_(pass.panels.columns / kGroupDepth) {}

  __device__ __forceinline__ void run() const {
    arrange();
    Team{0, kGroups * kGroupThreads}.publish();
    const int stride = static_cast<int>(gridDim.x) / pass_.count * kGroups * kGroupOrder;
    int row =
        (static_cast<int>(blockIdx.x) / pass_.count * kGroups * kGroupWarps + uniform_warp_id()) *
        kTileRows;
    const int first_step = kBounds ? steps_ - 1 : 0;
    Loaded loaded = load(row, first_step);
    for (; row - row % kGroupOrder < pass_.slots; row += stride) {
      const int columns = pass_.panels.columns;
      if (lane_id() == 0 && row + stride < pass_.slots)
        fetch_to_l2(pass_.panels.values + int64_t{row + stride} * columns, kTileRows * columns);
      // The large terms come last, since each addition truncates the sum.
      GroupSums sums[kBlocks] = {};
      for (int step = 0; !kBounds && step < steps_; ++step)
        add<true>(sums, loaded, step, row, min(step + 1, steps_ - 1));
      for (int step = steps_ - 1; step >= 0; --step)
        add<false>(sums, loaded, step, step > 0 ? row : row + stride,
                   step > 0 ? step - 1 : first_step);
      if (row < pass_.slots) finish(sums, row);
    }
  }

 private:
  using Values = Tile<float, Gaps::kNone>;

  struct Loaded {
    Values::Rows blocks[2];
  };

  /// Orders components and columns as `matrix_block` does.
  __device__ __forceinline__ void arrange() const {
    const int first = panel_ * kBlocks * kGroupOrder;
    const int64_t part = int64_t{pass_.features.count} * pass_.features.pitch;
#pragma unroll 4
    for (int at = warp_id(); at < 16 * kBlocks * kKinds * steps_; at += kGroups * kGroupWarps) {
      const int matrix = at / 16;
      const int c =
          first + matrix % kBlocks * kGroupOrder + at % 16 / 2 * kBlockColumns + place_in_block();
      const auto entry = [&](int64_t offset, int e) {
        const int j =
            matrix / (kBlocks * kKinds) * kGroupDepth + at % 2 * kBlockColumns + lane_t() + 4 * e;
        const int64_t line = j * kKinds + matrix / kBlocks % kKinds;
        return j < pass_.columns && c < pass_.panels.components
                   ? __ldg(pass_.coefficients + offset + line * pass_.features.pitch + c)
                   : __half{};
      };
      if (!kBounds)
        coefficients_[matrix].low.lines[at % 16][lane_id()] = word_of({entry(0, 0), entry(0, 1)});
      coefficients_[matrix].high.lines[at % 16][lane_id()] =
          word_of({entry(part, 0), entry(part, 1)});
    }
    const int k = static_cast<int>(threadIdx.x);
    if (k >= kBlocks * kGroupOrder) return;
    priors_[k] = first + k < pass_.panels.components ? pass_.priors[first + k] * std::numbers::log2e
                                                     : -HUGE_VAL;
  }

  /// Warps past the end repeat the last tile, as a product needs the whole group.
  [[nodiscard]] __device__ __forceinline__ Loaded load(int row, int step) const {
    const int64_t first = int64_t{min(row, pass_.slots - kTileRows)} * pass_.panels.columns;
    const Values tile{opaque(pass_.panels.values + first + step * 2 * kBlockSize)};
    return {{tile.by_row(0, false), tile.by_row(1, false)}};
  }

  /// Adds the products with a low part, or those without, of the step that is loaded.
  template <bool kSmall>
  __device__ __forceinline__ void add(GroupSums (&sums)[kBlocks], Loaded& loaded, int step,
                                      int next_row, int next_step) const {
    GroupLeft highs[kKinds];
    GroupLeft lows[2] = {};
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const Values::Rows& rows = loaded.blocks[word / 2];
      const Cell<float, kKinds == 3> first(rows.at[0].at[word % 2]);
      const Cell<float, kKinds == 3> second(rows.at[1].at[word % 2]);
#pragma unroll
      for (int kind = 0; kind < kKinds; ++kind) {
        const Halves pair(first.feature(kind), second.feature(kind));
        highs[kind][word] = word_of(pair.high);
        if (kSmall && kind < 2) lows[kind][word] = word_of(pair.low);
      }
    }
    loaded = load(next_row, next_step);
    const auto queue = [&] {
#pragma unroll
      for (int i = 0; i < kKinds * kBlocks; ++i) {
        const Coefficients& right = coefficients_[step * kKinds * kBlocks + i];
        multiply_add(sums[i % kBlocks], highs[i / kBlocks], kSmall ? right.low : right.high);
        if (kSmall && i / kBlocks < 2)
          multiply_add(sums[i % kBlocks], lows[i / kBlocks], right.high);
      }
    };
    if constexpr (kSmall) {
      run_products(queue, sums, highs, lows);
    } else {
      run_products(queue, sums, highs);
    }
  }

  /// The lane has rows 2g and 2g + 1, and components t + 4u.
  static __device__ __forceinline__ float& term(GroupSums (&sums)[kBlocks], int u, int half) {
    return sums[u / 16][u % 16 / 2 * 4 + 2 * half + u % 2];
  }

  template <class T, class Combine>
  static __device__ __forceinline__ void in_row(Pair<T>& pair, Combine combine) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      pair.at[i % 2] =
          combine(pair.at[i % 2], __shfl_xor_sync(kAllLanes, pair.at[i % 2], 1 + i / 2));
  }

  template <class T>
  static __device__ __forceinline__ void store(T* line, const Pair<T>& pair) {
    if (lane_t() == 0) reinterpret_cast<Pair<T>*>(line)[lane_g()] = pair;
  }

  __device__ __forceinline__ void finish(GroupSums (&sums)[kBlocks], int row) const {
    constexpr auto kUnit =
        static_cast<float>(std::numbers::log2e / (kBounds ? kBoundScale : kCoefficientScale));
    Pair<float> top{{kLowest, kLowest}};
#pragma unroll
    for (int e = 0; e < 32 * kBlocks; ++e) {
      float& own = term(sums, e / 2, e % 2);
      own = fmaf(own, kUnit, priors_[lane_t() + e / 2 * 4]);
      top.at[e % 2] = fmaxf(top.at[e % 2], own);
    }
    in_row(top, [](float a, float b) { return fmaxf(a, b); });
    const int64_t first = int64_t{panel_} * pass_.slots + row;
    store(pass_.panels.tops + first, top);
    if (kBounds) return store_bounds(sums, top, first);
    if (pass_.panels.labels != nullptr) store_labels(sums, top, first);
    store_shares(sums, top, first);
  }

  __device__ __forceinline__ void store_shares(GroupSums (&sums)[kBlocks], Pair<float> top,
                                               int64_t first) const {
    const Panels& panels = pass_.panels;
    auto* const shares = reinterpret_cast<Pair<float>*>(panels.shares + first * panels.width());
    Pair<float> sum{};
#pragma unroll
    for (int u = 0; u < 16 * kBlocks; ++u) {
      const Pair<float> share{
          {halving(term(sums, u, 0) - top.at[0]), halving(term(sums, u, 1) - top.at[1])}};
      sum = {{sum.at[0] + share.at[0], sum.at[1] + share.at[1]}};
      if (panels.shares != nullptr) shares[(lane_t() + 4 * u) * (kTileRows / 2) + lane_g()] = share;
    }
    in_row(sum, [](float a, float b) { return a + b; });
    store(panels.factors + first, sum);
  }

  __device__ __forceinline__ void store_labels(GroupSums (&sums)[kBlocks], Pair<float> top,
                                               int64_t first) const {
    Pair<int> label{{kMostComponents, kMostComponents}};
#pragma unroll
    for (int e = 32 * kBlocks - 1; e >= 0; --e) {
      if (term(sums, e / 2, e % 2) == top.at[e % 2]) label.at[e % 2] = e / 2 * 4;
    }
    for (int& own : label.at) own += panel_ * kBlocks * kGroupOrder + lane_t();
    in_row(label, [](int a, int b) { return min(a, b); });
    store(pass_.panels.labels + first, label);
  }

  __device__ __forceinline__ void store_bounds(GroupSums (&sums)[kBlocks], Pair<float> top,
                                               int64_t first) const {
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) {
      const int half = i % 2;
      unsigned words[4];
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        // Rounding must not lower a bound.
        const auto distance = [&](int u) {
          return fminf((1 - 0x1p-10F) * (top.at[half] - term(sums, u, half)), 6e4F);
        };
        words[word] = word_of(
            __floats2half2_rn(distance(i / 2 * 8 + 2 * word), distance(i / 2 * 8 + 2 * word + 1)));
      }
      float* const line =
          pass_.panels.shares + (first + 2 * lane_g() + half) * kBlocks * kGroupOrder;
      reinterpret_cast<uint4*>(line)[i / 2 * 4 + lane_t()] = {words[0], words[1], words[2],
                                                              words[3]};
    }
  }

  const Parameters& pass_;
  Coefficients* coefficients_;  // by step, kind and block
  float* priors_;
  int panel_;
  int steps_;
};

template <int kBlocks, int kKinds, bool kBounds>
__global__ void __launch_bounds__(kGroups* kGroupThreads, 1)
    panel_scores_kernel(const __grid_constant__ Parameters pass) {
  extern __shared__ Coefficients coefficients[];
  __shared__ float priors[kBlocks * kGroupOrder];
  Scores<kBlocks, kKinds, kBounds>(pass, coefficients, priors).run();
}

template <bool kBounds>
auto kernel_for(int blocks, bool gaps) {
  if (blocks == 2)
    return gaps ? panel_scores_kernel<2, 3, kBounds> : panel_scores_kernel<2, 2, kBounds>;
  return gaps ? panel_scores_kernel<1, 3, kBounds> : panel_scores_kernel<1, 2, kBounds>;
}

int block_bytes(int columns, const Features& features) {
  return ceil_div(columns, kGroupDepth) * (features.count / columns) * int{sizeof(Coefficients)};
}

}  // namespace

Panels plan_panels(const Shape& shape, const Features& features, int shared_limit) {
  const int needed = ceil_div(shape.components, Panels::kBlock);
  const int blocks = std::min(needed == 1 || needed == 3 ? 1 : 2,
                              shared_limit / block_bytes(shape.columns, features));
  if (blocks == 0) return {};
  return {blocks, shape.components, round_up(shape.columns, Panels::kStep)};
}

cudaError_t score_panels(const DiagonalPass& pass, const Features& features, const Panels& panels,
                         const void* coefficients, const Softmax& softmax, int first, bool bounds,
                         int multiprocessors, int shared_limit, cudaStream_t stream) {
  const int columns = pass.mixtures.shape.columns;
  const int slots = pass.batch.slot_count;
  const auto kernel = (bounds ? kernel_for<true> : kernel_for<false>)(panels.blocks, pass.gaps);
  const int divisions = std::min(filling_divisions(panels.count(), multiprocessors),
                                 ceil_div(slots, kGroups * kGroupOrder));
  const cudaError_t status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit);
  kernel<<<divisions * panels.count(), kGroups * kGroupThreads,
           panels.blocks * block_bytes(columns, features), stream>>>(
      {panels, features, static_cast<const __half*>(coefficients) + first,
       softmax.priors.as<float>() + first, columns, panels.count(), slots});
  return status;
}

}  // namespace gpuem::kernels
