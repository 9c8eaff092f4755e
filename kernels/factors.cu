// The work around the factorisation of components and patterns: its inputs, and its results
// as the row kernels read them. A thread owns an entry. Memory traffic bounds it.
#include "pass.hpp"
#include "tiles.cuh"

namespace gpuem::kernels {
namespace {

__global__ void gather_kernel(Mixtures mixtures, Patterns patterns, Matrices out) {
  const int components = mixtures.shape.all_components();
  for_each_entry(int64_t{patterns.count} * components, out.order, [&](int64_t m, int i, int j) {
    const auto pattern = static_cast<int>(m / components);
    const double* const covariance = mixtures.covariance(static_cast<int>(m % components));
    out(m, i, j) =
        covariance[patterns.column(pattern, j) * out.order + patterns.column(pattern, i)];
  });
}

__global__ void point_kernel(Factors factors) {
  for_each(factors.count, [&](int64_t m) {
    factors.pointers[m] = &factors.factors(m, 0, 0);
    factors.pointers[factors.count + m] = &factors.whiteners(m, 0, 0);
  });
}

__global__ void ready_kernel(Factors factors) {
  for_each_entry(factors.count, factors.factors.order, [&](int64_t m, int i, int j) {
    if (i < j) factors.factors(m, i, j) = 0;
    factors.whiteners(m, i, j) = i == j ? 1 : 0;
  });
}

template <class T>
__global__ void arrange_kernel(Mixtures mixtures, Patterns patterns, Matrices matrices, Part part,
                               Projections out) {
  const int components = mixtures.shape.all_components();
  const int fragments = out.blocks * out.blocks * kWarp;
  for_each(int64_t{patterns.count} * components * fragments, [&](int64_t index) {
    const int64_t m = index / fragments;
    const auto within = static_cast<int>(index % fragments);
    const auto pattern = static_cast<int>(m / components);
    const int observed = patterns.observed(pattern, matrices.order);
    const int block = within / kWarp;
    static_cast<Stored<T>*>(out.fragments)[index] =
        matrix_block<T>(block % out.blocks, block / out.blocks, [&](int i, int j) {
          if (j >= observed) return 0.0;
          if (part == Part::kObserved) return i < observed ? matrices(m, i, j) : 0.0;
          return observed + i < matrices.order ? matrices(m, j, observed + i) : 0.0;
        });
    if (within >= out.blocks * kBlockColumns) return;
    const double* const mean = mixtures.mean(static_cast<int>(m % components));
    static_cast<Centre<T>*>(out.centres)[m * out.blocks * kBlockColumns + within] =
        within < matrices.order ? mean[patterns.column(pattern, within)] : 0.0;
  });
}

/// A warp a matrix. cuSOLVER reports no failure for NaN, which the logarithm carries instead.
__global__ void constants_kernel(Factors factors, Patterns patterns, int components,
                                 double* constants) {
  const int m = static_cast<int>(blockIdx.x);
  const int observed = patterns.observed(m / components, factors.factors.order);
  double sum = factors.failures[m] == 0 ? 0.0 : NAN;
  for (int i = lane_id(); i < observed; i += kWarp) sum += log(factors.factors(m, i, i));
  sum = warp_sum(sum);
  if (lane_id() == 0) constants[m] = -sum - 0.5 * observed * kLog2Pi;
}

__global__ void condition_kernel(Factors factors, Patterns patterns, int components, Matrices out) {
  const Matrices& lower = factors.factors;
  for_each_entry(factors.count, out.order, [&](int64_t m, int j, int i) {
    const int observed = patterns.observed(static_cast<int>(m / components), out.order);
    if (i < observed) return;
    double sum = 0;
    if (j == i) {
      for (int l = observed; l <= i; ++l) sum += lower(m, i, l) * lower(m, i, l);
    }
    for (int l = j; l < observed; ++l) sum += lower(m, i, l) * factors.whiteners(m, l, j);
    out(m, j, i) = sum;
  });
}

}  // namespace

void condition_wide(const Factors& factors, const Patterns& patterns, const Matrices& out,
                    cudaStream_t stream) {
  condition_kernel<<<blocks_for(factors.count * out.stride), kThreads, 0, stream>>>(
      factors, patterns, factors.count / patterns.count, out);
}

void gather_covariances(const Mixtures& mixtures, const Patterns& patterns, const Matrices& out,
                        cudaStream_t stream) {
  const int64_t entries = out.stride * patterns.count * mixtures.shape.all_components();
  gather_kernel<<<blocks_for(entries), kThreads, 0, stream>>>(mixtures, patterns, out);
}

void point_at_factors(const Factors& factors, cudaStream_t stream) {
  point_kernel<<<blocks_for(factors.count), kThreads, 0, stream>>>(factors);
}

void ready_whiteners(const Factors& factors, cudaStream_t stream) {
  ready_kernel<<<blocks_for(factors.count * factors.factors.stride), kThreads, 0, stream>>>(
      factors);
}

void arrange_projections(const Mixtures& mixtures, const Patterns& patterns,
                         const Matrices& matrices, Part part, bool single, const Projections& out,
                         cudaStream_t stream) {
  const int64_t count = int64_t{patterns.count} * mixtures.shape.all_components();
  const auto kernel = single ? arrange_kernel<float> : arrange_kernel<double>;
  kernel<<<blocks_for(count * out.blocks * out.blocks * kWarp), kThreads, 0, stream>>>(
      mixtures, patterns, matrices, part, out);
}

void find_constants(const Factors& factors, const Patterns& patterns, int components,
                    double* constants, cudaStream_t stream) {
  constants_kernel<<<factors.count, kWarp, 0, stream>>>(factors, patterns, components, constants);
}

}  // namespace gpuem::kernels
