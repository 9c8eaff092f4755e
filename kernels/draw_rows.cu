// Draws rows from a mixture.
//
// A block owns a run of rows. It puts their components and white noise in shared memory, and then a
// thread owns a cell, so that neighbours read down a column of a factor. The f64 logarithm and
// cosine of each cell bound it, or in wide tables the reads of the factors.
#include "tables.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

__global__ void draw_kernel(Sampler sampler, int run) {
  extern __shared__ double white[];
  __shared__ int components[kThreads];
  const int d = sampler.columns();
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t count = sampler.rows.shape[0];
  const int64_t step = int64_t{gridDim.x} * run;
  for (int64_t first = int64_t{blockIdx.x} * run; first < count; first += step) {
    const int rows = static_cast<int>(std::min<int64_t>(run, count - first));
    if (thread < rows) components[thread] = sampler.begin_row(first + thread);
    for (int cell = thread; cell < rows * d; cell += kThreads) {
      white[cell] = sampler.white_noise(first + cell / d, cell % d);
    }
    __syncthreads();
    for (int cell = thread; cell < rows * d; cell += kThreads) {
      const int row = cell / d;
      sampler.write_cells<1>(first + row, components[row], cell % d, white + row * d);
    }
    __syncthreads();
  }
}

}  // namespace

void draw_rows(const Sampler& sampler, cudaStream_t stream) {
  constexpr int kCells = 2048;  // 16 KiB, so that shared memory does not limit the occupancy
  const int run = std::clamp(kCells / sampler.columns(), 1, kThreads);
  const unsigned blocks = blocks_for(ceil_div<int64_t>(sampler.rows.shape[0], run) * kThreads);
  const std::size_t bytes = sizeof(double) * run * sampler.columns();
  draw_kernel<<<blocks, kThreads, bytes, stream>>>(sampler, run);
}

}  // namespace gpuem::kernels
