// Responsibilities from log-densities, with the log-likelihood and the caller's per-row outputs.
//
// A row belongs to one thread or, with many components, to one in each of several warps. Memory
// traffic bounds it.
#include "maths.cuh"
#include "pass.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kMostBlocks = 2048;

/// The threads that share a row.
__host__ __device__ int sharers(int components) { return components < 64 ? 1 : kThreads / kWarp; }

/// A sum of exponentials, as exp(top) * sum, and the first component with the top term.
template <class T>
struct Terms {
  __device__ void merge(const Terms& other) {
    if (other.top == -T{INFINITY}) return;
    const bool higher = other.top > top || (other.top == top && other.label < label);
    const T scale = decay(higher ? top - other.top : other.top - top);
    sum = higher ? sum * scale + other.sum : sum + other.sum * scale;
    label = higher ? other.label : label;
    top = higher ? other.top : top;
  }

  T top;
  T sum;
  int label;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    softmax_kernel(Batch batch, Mixtures mixtures, RowOutputs outputs, bool weigh, bool empty,
                   double* partials) {
  __shared__ Terms<T> shared[kThreads];
  const int components = mixtures.shape.components;
  const int base = static_cast<int>(blockIdx.y) * components;
  const int step = sharers(components);
  const int width = kThreads / step;
  const int place = static_cast<int>(threadIdx.x) % width;
  const int part = static_cast<int>(threadIdx.x) / width;
  double loglik = 0;
  for (int first = blockIdx.x * width; first < batch.slot_count; first += gridDim.x * width) {
    if (first + place >= batch.slot_count) break;  // never with sharers, who meet at barriers
    const int slot = batch.first_slot + first + place;
    const bool live = batch.rows[slot] != kPaddingSlot;
    const int64_t row = batch.first_row + batch.rows[slot];
    T* const scores = batch.scores.as<T>() + batch.score_at(base, slot);
    const auto density = [&](int k) {
      return live && !empty ? scores[int64_t{k} * batch.slot_count] : T{0};
    };
    const auto log_weight = [&](int k) { return static_cast<T>(mixtures.log_weight(base + k)); };

    Terms<T> terms{-T{INFINITY}, 0, 0};
#pragma unroll 4
    for (int k = part; k < components; k += step) terms.merge({density(k) + log_weight(k), 1, k});
    if (step > 1) {
      shared[threadIdx.x] = terms;
      __syncthreads();
      terms = shared[place];
      for (int other = 1; other < step; ++other) terms.merge(shared[other * width + place]);
      __syncthreads();
    }

    const double weight = !live ? 0.0 : batch.weights == nullptr ? 1.0 : batch.weights[slot];
    const T share = reciprocal(terms.sum);
    constexpr int kAtOnce = 4;  // loads in flight, which the stores would otherwise hold back
    for (int k0 = part; k0 < components; k0 += kAtOnce * step) {
      T densities[kAtOnce];
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) densities[u] = density(min(k0 + u * step, components - 1));
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        const int k = k0 + u * step;
        if (k >= components) break;
        const T responsibility = share * decay(densities[u] + log_weight(k) - terms.top);
        if (weigh || outputs.completed) {
          scores[int64_t{k} * batch.slot_count] =
              responsibility * static_cast<T>(weigh ? weight : 1);
        }
        if (!weigh && live) {
          outputs.store_component(row, k, densities[u],
                                  empty ? mixtures.weight(k) : responsibility);
        }
      }
    }
    if (part != 0 || !live) continue;
    const double row_loglik = empty ? 0.0 : static_cast<double>(terms.top) + log(terms.sum);
    outputs.store_row(row, row_loglik, terms.label);
    loglik += weight * row_loglik;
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

int softmax_blocks(const Batch& batch, const Shape& shape) {
  return static_cast<int>(blocks_for(int64_t{batch.slot_count} * sharers(shape.components),
                                     ceil_div(kMostBlocks, shape.models)));
}

void softmax(const Batch& batch, const Mixtures& mixtures, const RowOutputs& outputs, bool weigh,
             bool empty, double* partials, cudaStream_t stream) {
  const auto kernel = batch.values.single ? softmax_kernel<float> : softmax_kernel<double>;
  const dim3 grid(softmax_blocks(batch, mixtures.shape), mixtures.shape.models);
  kernel<<<grid, kThreads, 0, stream>>>(batch, mixtures, outputs, weigh, empty, partials);
}

void assign_rows(const Batch& batch, const Assignment& assignment, int components,
                 cudaStream_t stream) {
  assign_kernel<<<blocks_for(int64_t{components} * batch.slot_count), kThreads, 0, stream>>>(
      batch, assignment, components);
}

}  // namespace gpuem::kernels
