// The Cholesky factor and its inverse, for matrices that fit in shared memory.
//
// A block owns a matrix, and eliminates one column after another in its packed lower triangle,
// where the rows of the inverse take the place of the columns that are done. One launch does what
// takes cuSOLVER and cuBLAS dozens. Shared memory and the two barriers a column bound it.
#include <utility>

#include "maths.cuh"
#include "pass.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

constexpr int kMostThreads = 512;
constexpr int kStrips = 8;  // of 32 columns

/// Takes multiples of the pivot's line off the later rows. A warp owns a row at a time.
__device__ __forceinline__ void eliminate(double* matrix, const double* line, int d, int pivot) {
  const double inverse = reciprocal(line[pivot]);
  double multiples[kStrips];
#pragma unroll
  for (int s = 0; s < kStrips; ++s) {
    const int j = s * kWarp + lane_id();
    if (j < d) multiples[s] = j == pivot ? inverse : line[j] * inverse;
  }
  for (int i = pivot + 1 + warp_id(); i < d; i += static_cast<int>(blockDim.x) / kWarp) {
    double* const row = matrix + triangle(i) + lane_id();
    const double entry = line[i];
    const int last = i - lane_id();
    double updated[kStrips];
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      if (s * kWarp <= last) updated[s] = row[s * kWarp] - entry * multiples[s];
    }
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      if (s * kWarp <= last) row[s * kWarp] = updated[s];
    }
  }
}

__global__ void __launch_bounds__(kMostThreads) cholesky_kernel(Factors factors) {
  extern __shared__ double matrix[];
  const int d = factors.factors.order;
  const int warps = static_cast<int>(blockDim.x) / kWarp;
  const int own = static_cast<int>(threadIdx.x);
  double* const line = matrix + triangle(d);  // the pivot's row, and from the pivot on its column
  for (int j = warp_id(); j < d; j += warps) {
    for (int i = j + lane_id(); i < d; i += kWarp)
      matrix[triangle(i) + j] = factors.factors(blockIdx.x, i, j);
  }
  if (own == 0) factors.failures[blockIdx.x] = 0;  // a failure leaves NaN on the diagonal instead
  for (int pivot = 0; pivot < d; ++pivot) {
    __syncthreads();
    if (own < d) line[own] = matrix[packed(own, pivot)];
    if (own > pivot && own < d) matrix[triangle(own) + pivot] = 0;
    __syncthreads();
    eliminate(matrix, line, d, pivot);
    if (own >= d) continue;
    const double scale = rsqrt(line[pivot]);
    const double entry = line[own] * scale;
    factors.factors(blockIdx.x, own, pivot) = own >= pivot ? entry : 0.0;
    factors.whiteners(blockIdx.x, pivot, own) =
        own < pivot ? entry : scale * (own == pivot ? 1 : 0);
  }
}

std::size_t shared_bytes(int order) { return sizeof(double) * (triangle(order) + order); }

}  // namespace

bool cholesky_fits(int order, int shared_limit) {
  return order <= kStrips * kWarp && std::cmp_less_equal(shared_bytes(order), shared_limit);
}

cudaError_t cholesky(const Factors& factors, int shared_limit, cudaStream_t stream) {
  const cudaError_t status = cudaFuncSetAttribute(
      cholesky_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit);
  const int order = factors.factors.order;
  const int threads = std::min(kMostThreads, kWarp * ceil_div(order, 4));
  cholesky_kernel<<<factors.count, threads, shared_bytes(order), stream>>>(factors);
  return status;
}

}  // namespace gpuem::kernels
