// The responsibilities of a panel of diagonal components, times the features of the rows.
//
// A block owns a division of the rows, a panel, and either y and y^2 - 1 of 128 columns or the
// masks of 256. For every 32 rows, each warp splits 8 components' responsibilities into shared
// memory a step ahead, and its own columns' features into registers. Groups of warps may be a step
// apart, so one splits while another multiplies. Tensor cores bound it.
#include <cuda/barrier>

#include "diagonal_panels.hpp"
#include "diagonal_strips.cuh"
#include "warpgroup.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kWarps = 4 * kGroupWarps;
constexpr int kColumns = kWarps * kBlockColumns;

/// A warp that writes step i + 1 knows only that all have finished step i - 3.
constexpr int kStages = 4;

constexpr int kAhead = 6;  // steps that are fetched before their use

using Barrier = cuda::barrier<cuda::thread_scope_block>;

template <int kBlocks>
struct Shared {
  GroupRight highs[kStages][2][kBlocks];  // by tile
  GroupRight lows[kStages][2][kBlocks];
  float settled[32 * kBlocks][kWarps * kWarp];
  Barrier written[kStages];
};

struct Parameters {
  Panels panels;
  Features features;
  double* partials;
  int columns;
  int slots;
  int group;  // in steps
  int parts;  // of the features
};

template <int kBlocks, bool kMasks, bool kGaps>
class Sums {
 public:
  __device__ __forceinline__ Sums(const Parameters& pass, Shared<kBlocks>& shared, int first_column)
      : pass_(pass),
        shared_(shared),
        warp_(uniform_warp_id()),
        column_(first_column + warp_ * kLoads * kBlockColumns + lane_g()),
        multiplies_(first_column + warp_ / kGroupWarps * kLoads * kColumns / 4 < pass.columns) {
    const int64_t all = pass.slots / kSlotGroup;
    const int64_t first = all * blockIdx.y / gridDim.y * kSlotGroup;
    steps_ = static_cast<int>(all * (blockIdx.y + 1) / gridDim.y - first / kSlotGroup);
    const Panels& panels = pass.panels;
    const int64_t slot = int64_t{panel()} * pass.slots + first;
    factors_ = opaque(panels.factors + slot + 4 * lane_t());
    shares_ = opaque(panels.shares + slot * kWidth + 4 * threadIdx.x);
    // Columns past the last repeat a block, whose sums are dropped.
    const int column = min(column_, panels.columns - kLoads * kBlockColumns + lane_g());
    values_ = opaque(panels.values + first * panels.columns + tile_offset(4 * lane_t(), column));
  }

  __device__ __forceinline__ void run() {
#pragma unroll
    for (auto& settled : shared_.settled) settled[threadIdx.x] = 0;
    load_shares(0);
    load_values(0);
    split_shares(0);
    load_shares(1);
    for (int first = 0; first < steps_; first += pass_.group) {
      GroupSums sums[kBlocks] = {};
      for (int step = first; step < min(first + pass_.group, steps_); ++step) add(sums, step);
#pragma unroll
      for (int e = 0; e < 32 * kBlocks; ++e)
        shared_.settled[e][threadIdx.x] += sums[e / 32][e % 32];
    }
    report();
  }

 private:
  static constexpr int kLoads = kMasks ? 2 : 1;  // blocks of columns for each warp
  static constexpr int kWidth = kBlocks * kGroupOrder;

  using Four = Vector<float>;

  [[nodiscard]] __device__ __forceinline__ int panel() const { return blockIdx.x / pass_.parts; }
  [[nodiscard]] __device__ __forceinline__ bool splits() const {
    return warp_ * kBlockColumns < kWidth;
  }

  __device__ __forceinline__ void load_shares(int step) {
    if (step >= steps_ || !splits()) return;
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      const int64_t row = step * kSlotGroup + tile * kTileRows;
      loaded_shares_[tile] = vector_at(shares_ + row * kWidth);
      loaded_factors_[tile] = vector_at(factors_ + row);
    }
  }

  __device__ __forceinline__ void load_values(int step) {
    if (step >= steps_) return;
#pragma unroll
    for (int i = 0; i < 2 * kLoads; ++i) {
      const int64_t row = step * kSlotGroup + i / kLoads * kTileRows;
      loaded_values_[i] = vector_at(values_ + row * pass_.panels.columns + i % kLoads * kBlockSize);
    }
  }

  /// For the block's first thread, whose pointers are at the start of a step.
  __device__ __forceinline__ void fetch(int step) const {
    if (threadIdx.x != 0 || step >= steps_) return;
    const int64_t row = step * kSlotGroup;
    const int columns = pass_.panels.columns;
    fetch_to_l2(shares_ + row * kWidth, kSlotGroup * kWidth);
    fetch_to_l2(factors_ + row, kSlotGroup);
    for (int tile = 0; tile < 2; ++tile) {
      fetch_to_l2(values_ + (row + tile * kTileRows) * columns,
                  kTileRows * min(kLoads * kColumns, columns - column_));
    }
  }

  __device__ __forceinline__ void split_shares(int step) {
    const int stage = step % kStages;
    if (splits()) {
      float mass = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto share = [&](int u) {
          return loaded_shares_[i / 2].at[u] * loaded_factors_[i / 2].at[u];
        };
        const Halves pair(share(i % 2 * 2), share(i % 2 * 2 + 1));
        mass += share(i % 2 * 2) + share(i % 2 * 2 + 1);
        const int line = warp_ % 8 * 2 + i % 2;
        shared_.highs[stage][i / 2][warp_ / 8].lines[line][lane_id()] = word_of(pair.high);
        shared_.lows[stage][i / 2][warp_ / 8].lines[line][lane_id()] = word_of(pair.low);
      }
      mass_ += mass;
      expose_to_products();
    }
    __syncwarp();
    if (lane_id() == 0) (void)shared_.written[stage].arrive();
  }

  __device__ __forceinline__ void add(GroupSums (&sums)[kBlocks], int step) {
    const int stage = step % kStages;
    GroupLeft highs[2];
    GroupLeft lows[2];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Four& y = loaded_values_[i / 4 * kLoads + i % kLoads];
      const auto feature = [&](int u) {
        return Cell<float, kGaps>(y.at[i / 2 % 2 * 2 + u]).feature(kMasks ? 2 : i % 2);
      };
      const Halves pair(feature(0), feature(1));
      highs[i / 4][i % 4] = word_of(pair.high);
      lows[i / 4][i % 4] = word_of(pair.low);
    }
    // All loads come after all uses, or a use would wait for a load that has just begun.
    if (step + 1 < steps_) split_shares(step + 1);
    load_shares(step + 2);
    load_values(step + 1);
    fetch(step + kAhead);
    shared_.written[stage].wait_parity(step / kStages % 2 != 0);
    if (!multiplies_) return;
    const auto queue = [&] {
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const int tile = i / kBlocks;
        GroupSums& own = sums[i % kBlocks];
        multiply_add(own, highs[tile], shared_.lows[stage][tile][i % kBlocks]);
        if (!kMasks) multiply_add(own, lows[tile], shared_.highs[stage][tile][i % kBlocks]);
        multiply_add(own, highs[tile], shared_.highs[stage][tile][i % kBlocks]);
      }
    };
    if constexpr (kMasks) {
      run_products(queue, sums, highs);
    } else {
      run_products(queue, sums, highs, lows);
    }
  }

  __device__ __forceinline__ void report() const {
    const Features& features = pass_.features;
    double* const out =
        pass_.partials + int64_t{blockIdx.y} * (features.count + 1) * features.pitch;
    const auto store = [&](int line, int k, double sum) {
      const int c = panel() * kWidth + k;
      if (c < features.pitch) out[int64_t{line} * features.pitch + c] = sum;
    };
#pragma unroll 4
    for (int e = 0; e < 32 * kBlocks; ++e) {
      const int half = e / 2 % 2;
      const int column = column_ + (kMasks ? half * kBlockColumns : 0);
      if (column >= pass_.columns) continue;
      store(column * (kGaps ? 3 : 2) + (kMasks ? 2 : half),
            e / 4 * kBlockColumns + 2 * lane_t() + e % 2, shared_.settled[e][threadIdx.x]);
    }
    const double mass = row_sum(mass_);
    if (blockIdx.x % pass_.parts == 0 && splits() && lane_t() == 0)
      store(features.count, warp_ * kBlockColumns + lane_g(), mass);
  }

  const Parameters& pass_;
  Shared<kBlocks>& shared_;
  int warp_;
  int column_;
  bool multiplies_;
  int steps_;
  float* factors_;
  float* shares_;
  float* values_;
  Four loaded_shares_[2];
  Four loaded_factors_[2];
  Four loaded_values_[2 * kLoads];
  double mass_ = 0;
};

template <int kBlocks, bool kGaps>
__global__ void __launch_bounds__(kWarps* kWarp, 1)
    panel_sums_kernel(const __grid_constant__ Parameters pass) {
  extern __shared__ GroupRight memory[];
  auto& shared = *reinterpret_cast<Shared<kBlocks>*>(memory);
  if (threadIdx.x < kStages) init(shared.written + threadIdx.x, kWarps);
  __syncthreads();
  const int first = static_cast<int>(blockIdx.x) % pass.parts * kColumns;
  const int padded = round_up(pass.columns, kColumns);
  if (!kGaps || first < padded) return Sums<kBlocks, false, kGaps>(pass, shared, first).run();
  Sums<kBlocks, true, true>(pass, shared, 2 * (first - padded)).run();
}

int parts_of(const Features& features, int columns) {
  return ceil_div(columns, kColumns) +
         (features.count > 2 * columns ? ceil_div(columns, 2 * kColumns) : 0);
}

template <int kBlocks>
cudaError_t launch(const Parameters& pass, bool gaps, int divisions, cudaStream_t stream) {
  const auto kernel = gaps ? panel_sums_kernel<kBlocks, true> : panel_sums_kernel<kBlocks, false>;
  const cudaError_t status = cudaFuncSetAttribute(
      kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared<kBlocks>));
  kernel<<<dim3(pass.panels.count() * pass.parts, divisions), kWarps * kWarp,
           sizeof(Shared<kBlocks>), stream>>>(pass);
  return status;
}

}  // namespace

int panel_divisions(const Features& features, const Panels& panels, int columns,
                    int multiprocessors) {
  return filling_divisions(panels.count() * parts_of(features, columns), multiprocessors);
}

cudaError_t sum_panels(const DiagonalPass& pass, const Features& features, const Panels& panels,
                       int divisions, int group, double* partials, cudaStream_t stream) {
  const int columns = pass.mixtures.shape.columns;
  const Parameters parameters{panels,
                              features,
                              partials,
                              columns,
                              pass.batch.slot_count,
                              group / kSlotGroup,
                              parts_of(features, columns)};
  return panels.blocks == 1 ? launch<1>(parameters, pass.gaps, divisions, stream)
                            : launch<2>(parameters, pass.gaps, divisions, stream);
}

}  // namespace gpuem::kernels
