// Responsibilities from log-densities, with the log-likelihood and the caller's per-row outputs.
//
// A thread takes a row's components in runs of eight. With more than one run, a row belongs to a
// thread in each of several warps. Memory traffic bounds it.
#include <bit>
#include <cstdlib>
#include <limits>

#include "maths.cuh"
#include "pass.hpp"
#include "row_terms.cuh"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kMostBlocks = 2048;
constexpr int kRun = 8;

/// Which threads take which rows.
struct Spread {
  Spread(const Batch& batch, const Shape& shape, const RowOutputs& outputs) {
    const unsigned runs = outputs.draw_labels ? 1 : ceil_div(shape.components, kRun);
    sharers = static_cast<int>(std::min<unsigned>(std::bit_ceil(runs), kThreads / kWarp));
    const auto down_columns = [](const Array& out) {
      return !out || std::abs(out.strides[0]) == 1;
    };
    by_row = outputs && !outputs.completed && down_columns(outputs.responsibilities) &&
             down_columns(outputs.log_densities) && down_columns(outputs.densities) &&
             batch.slot_count >= batch.row_count / 8;
    count = by_row ? batch.row_count : batch.slot_count;
    blocks = blocks_for(int64_t{count} * sharers, ceil_div(kMostBlocks, shape.models));
  }

  int sharers;
  bool by_row;  // in the caller's order, where writing in that of the slots would scatter more
  int count;
  unsigned blocks;
};

/// A sum of exponentials, as exp(top) * sum, and the first component with the top term.
template <class T>
struct Total {
  __device__ void merge(const Total& other) {
    const bool higher = other.top > top || (other.top == top && other.label < label);
    const T scale = decay(higher ? top - other.top : other.top - top);
    sum = higher ? sum * scale + other.sum : sum + other.sum * scale;
    label = higher ? other.label : label;
    top = higher ? other.top : top;
  }

  static constexpr T kLowest = std::numeric_limits<T>::lowest();

  T top;
  T sum;
  int label;
};

/// One row of one model.
template <class T>
struct Row {
  /// Reads the run of components from `first`.
  __device__ __forceinline__ void read(int first) {
    const int count = mixtures.shape.components - first;
    run = {Total<T>::kLowest, 0, first};
#pragma unroll
    for (int u = 0; u < kRun; ++u) densities[u] = u < count && scored ? score(first + u) : T{0};
#pragma unroll
    for (int u = 0; u < kRun; ++u) {
      shares[u] = -T{INFINITY};
      if (u >= count || !terms.allows(first + u)) continue;
      shares[u] = densities[u] + static_cast<T>(mixtures.log_weight(base + first + u));
      if (shares[u] > run.top) run = {shares[u], 0, first + u};
    }
#pragma unroll
    for (int u = 0; u < kRun; ++u) {
      if (u % 2 == 0 && u >= count) break;
      shares[u] = decay(shares[u] - run.top);
      run.sum += shares[u];
    }
  }

  [[nodiscard]] __device__ __forceinline__ T& score(int k) const {
    return batch.scores.as<T>()[batch.score_at(base + k, slot)];
  }

  const Batch& batch;
  const Mixtures& mixtures;
  int base;
  int slot;
  bool scored;
  RowTerms terms;
  T densities[kRun];
  T shares[kRun];  // of exp(run.top)
  Total<T> run;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    softmax_kernel(const __grid_constant__ Batch batch, const __grid_constant__ Mixtures mixtures,
                   const __grid_constant__ RowOutputs outputs, Spread spread, bool weigh,
                   bool empty, double* partials) {
  __shared__ Total<T> shared[kThreads];
  const int components = mixtures.shape.components;
  const int base = static_cast<int>(blockIdx.y) * components;
  const int width = kThreads / spread.sharers;
  const int place = static_cast<int>(threadIdx.x) % width;
  const int begin = static_cast<int>(threadIdx.x) / width * kRun;
  const int step = spread.sharers * kRun;
  double loglik = 0;
  for (int i = blockIdx.x * width + place; i - place < spread.count; i += gridDim.x * width) {
    const int slot = i >= spread.count ? -1
                     : spread.by_row   ? batch.slot_of_row[i]
                                       : batch.first_slot + i;
    const bool inside = slot >= batch.first_slot && slot < batch.first_slot + batch.slot_count;
    const std::uint32_t source = !inside ? kPaddingSlot : spread.by_row ? i : batch.rows[slot];
    const bool live = source != kPaddingSlot;
    Row<T> row{batch, mixtures, base, slot, !empty};
    if (live) row.terms = RowTerms(batch, slot, mixtures.replicate(base));

    Total<T> total{Total<T>::kLowest, 0, 0};
    for (int first = begin; live && first < components; first += step) {
      row.read(first);
      if (first == begin) {
        total = row.run;
      } else {
        total.merge(row.run);
      }
    }
    if (spread.sharers > 1) {
      shared[threadIdx.x] = total;
      __syncthreads();
      total = shared[place];
      for (int other = 1; other < spread.sharers; ++other)
        total.merge(shared[other * width + place]);
      __syncthreads();
    }
    if (!live) {
      for (int k = begin / kRun; inside && k < components; k += spread.sharers) row.score(k) = 0;
      continue;
    }

    const int64_t target = batch.first_row + source;
    double undrawn = outputs.draw_labels ? outputs.pick(target) : 0;
    for (int first = begin; first < components; first += step) {
      if (components > step) row.read(first);
      T scale = reciprocal(total.sum);
      if (components > kRun) scale *= decay(row.run.top - total.top);
#pragma unroll
      for (int u = 0; u < kRun; ++u) {
        const int k = first + u;
        if (k >= components) break;
        const T responsibility = row.shares[u] * scale;
        if (weigh) {
          row.score(k) = responsibility * static_cast<T>(row.terms.weight);
          continue;
        }
        if (outputs.completed) row.score(k) = responsibility;
        const bool prior = empty && row.terms.known < 0;
        outputs.store_component(target, k, row.densities[u],
                                prior ? mixtures.weight(k) : responsibility);
        if (undrawn > 0 && (undrawn -= responsibility) <= 0) total.label = k;
      }
    }
    if (begin != 0) continue;
    const double row_loglik = empty ? 0.0 : static_cast<double>(total.top) + log(total.sum);
    outputs.store_row(target, row_loglik, total.label);
    loglik += row.terms.weight * row_loglik;
  }
  loglik = block_sum(loglik);
  if (threadIdx.x == 0) partials[blockIdx.x * gridDim.y + blockIdx.y] = loglik;
}

__global__ void assign_kernel(Batch batch, Assignment assignment, int components) {
  for_each(int64_t{components} * batch.slot_count, [&](int64_t at) {
    const int slot = batch.first_slot + static_cast<int>(at % batch.slot_count);
    double value = 0;
    if (batch.rows[slot] != kPaddingSlot) {
      const auto k = static_cast<int>(at / batch.slot_count);
      value = assignment.responsibility(batch.first_row + batch.rows[slot], k, components);
      if (batch.weights != nullptr) value *= batch.weights[slot];
    }
    batch.scores.store(at, value);
  });
}

}  // namespace

int softmax_blocks(const Batch& batch, const Shape& shape, const RowOutputs& outputs) {
  return static_cast<int>(Spread(batch, shape, outputs).blocks);
}

void softmax(const Batch& batch, const Mixtures& mixtures, const RowOutputs& outputs, bool weigh,
             bool empty, double* partials, cudaStream_t stream) {
  const auto kernel = batch.values.single ? softmax_kernel<float> : softmax_kernel<double>;
  const Spread spread(batch, mixtures.shape, outputs);
  kernel<<<dim3(spread.blocks, mixtures.shape.models), kThreads, 0, stream>>>(
      batch, mixtures, outputs, spread, weigh, empty, partials);
}

void assign_rows(const Batch& batch, const Assignment& assignment, int components,
                 cudaStream_t stream) {
  assign_kernel<<<blocks_for(int64_t{components} * batch.slot_count), kThreads, 0, stream>>>(
      batch, assignment, components);
}

}  // namespace gpuem::kernels
