// Adds up arrays of partial sums in a fixed order.
//
// Several threads share an element when the arrays are many and short, as then latency bounds it
// rather than memory traffic.
#include "pass.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

__global__ void __launch_bounds__(kThreads)
    add_kernel(const double* partials, int count, int64_t stride, int64_t size, const double* from,
               double* to, int width) {
  __shared__ double sums[kThreads];
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t element = int64_t{blockIdx.x} * width + thread % width;
  double sum = 0;
  if (element < size) {
#pragma unroll 8
    for (int i = thread / width; i < count; i += kThreads / width)
      sum += partials[i * stride + element];
  }
  for (int half = kThreads / 2; half >= width; half /= 2) {
    if (thread >= half && thread < 2 * half) sums[thread] = sum;
    __syncthreads();
    if (thread < half) sum += sums[thread + half];
  }
  if (thread < width && element < size) to[element] = from == nullptr ? sum : from[element] + sum;
}

}  // namespace

void add_partials(const double* partials, int count, int64_t stride, int64_t size,
                  const double* from, double* to, cudaStream_t stream) {
  constexpr int64_t kEnoughBlocks = 1024;
  int width = kThreads;
  while (width > (size < 4 ? 1 : 4) && kThreads / width * 4 < count &&
         size < kEnoughBlocks * width) {
    width /= 2;
  }
  add_kernel<<<static_cast<unsigned>(ceil_div<int64_t>(size, width)), kThreads, 0, stream>>>(
      partials, count, stride, size, from, to, width);
}

}  // namespace gpuem::kernels
