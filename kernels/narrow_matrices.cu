// Whole-component algebra for narrow tables, in place of cuSOLVER and cuBLAS, which take longer to
// load than such a table takes to fit. Launch latency bounds it.
#include "pass.hpp"
#include "warp_pattern.cuh"

namespace gpuem::kernels {
namespace {

/// A warp a component.
__global__ void whiten_kernel(Mixtures mixtures, Matrices whiteners) {
  __shared__ double matrix[triangle(kNarrowColumns)];
  const int d = whiteners.order;
  const WarpPattern pattern(matrix, kAllLanes >> (kWarp - d), d);
  pattern.factor(mixtures.covariance(static_cast<int>(blockIdx.x)));
  if (lane_id() >= d) return;
  for (int j = 0; j < d; ++j) whiteners(blockIdx.x, lane_id(), j) = pattern.whitener(lane_id(), j);
}

__global__ void multiply_kernel(Matrices a, bool transpose_a, Matrices b, Matrices out, int count) {
  for_each_entry(count, out.order, [&](int64_t m, int i, int j) {
    double sum = 0;
#pragma unroll 8
    for (int l = 0; l < out.order; ++l) sum += (transpose_a ? a(m, l, i) : a(m, i, l)) * b(m, l, j);
    out(m, i, j) = sum;
  });
}

}  // namespace

void whiten_components(const Mixtures& mixtures, const Matrices& whiteners, cudaStream_t stream) {
  whiten_kernel<<<mixtures.shape.all_components(), kWarp, 0, stream>>>(mixtures, whiteners);
}

void multiply_narrow(const Matrices& a, bool transpose_a, const Matrices& b, const Matrices& out,
                     int count, cudaStream_t stream) {
  multiply_kernel<<<blocks_for(count * out.stride), kThreads, 0, stream>>>(a, transpose_a, b, out,
                                                                           count);
}

}  // namespace gpuem::kernels
