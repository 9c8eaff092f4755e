// The work around the factorisation for rows whose own blocks are too large for registers.
//
// A thread block owns one row and component. The factorisation between these kernels bounds them.
#include "block_item.cuh"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

__global__ void gather_kernel(const __grid_constant__ Blocks blocks,
                              const __grid_constant__ LargeBlocks large) {
  const Matrices& out = large.factors.factors;
  for_each_entry(large.factors.count, out.order, [&](int64_t m, int i, int j) {
    if (i < j) return;
    const BlockItem item(blocks, large.piece, static_cast<unsigned>(large.first_item + m));
    const double padding = i == j ? 1 : 0;
    out(m, i, j) = i < item.size() ? item.entry(item.column(i), item.column(j)) : padding;
  });
}

__device__ void add_inverse(const BlockItem& item, const Matrices& inverses, const double* solution,
                            bool observed) {
  const double responsibility = item.responsibility();
  if (responsibility == 0) return;
  const Bounds bounds = item.bounds();
  const double units = responsibility / bounds.scatter * kFixedPointOne;
  for (int i = warp_id(); i < item.size(); i += kThreads / kWarp) {
    const int a = item.column(i);
    for (int j = lane_id(); j <= i; j += kWarp) {
      const int b = item.column(j);
      const double inverse = inverses(blockIdx.x, j, i);
      const double term = observed ? solution[i] * solution[j] - inverse : inverse;
      item.add(a, b, term * item.scale(a) * item.scale(b) * units);
    }
    if (observed && lane_id() == 0) {
      item.add(a, -1,
               solution[i] * item.scale(a) * (responsibility / bounds.sum()) * kFixedPointOne);
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    apply_kernel(const __grid_constant__ Blocks blocks, const __grid_constant__ LargeBlocks large,
                 Sweep sweep) {
  extern __shared__ double vectors[];
  const BlockItem item(blocks, large.piece, static_cast<unsigned>(large.first_item + blockIdx.x));
  const Matrices& whitener = large.factors.whiteners;
  double* const solution = vectors;  // the right-hand side at first
  double* const whitened = vectors + whitener.order;
  const int size = item.size();
  if (sweep == Sweep::kInvert && item.keeps_inverse()) {
    for (int e = threadIdx.x; e < size * size; e += kThreads) {
      item.keep_inverse(e / size, e % size, large.inverses(blockIdx.x, e % size, e / size));
    }
    return;
  }
  for (int i = threadIdx.x; i < size; i += kThreads)
    solution[i] = item.right_side(i, item.column(i));
  __syncthreads();
  double log_determinant = large.factors.failures[blockIdx.x] == 0 ? 0.0 : NAN;
  double distance = 0;
  for (int i = threadIdx.x; i < size; i += kThreads) {
    double sum = 0;
    for (int j = 0; j <= i; ++j) sum += whitener(blockIdx.x, i, j) * solution[j];
    whitened[i] = sum;
    distance += sum * sum;
    log_determinant -= 2 * log(whitener(blockIdx.x, i, i));
  }
  log_determinant = block_sum(log_determinant);
  distance = block_sum(distance);
  if (sweep != Sweep::kInvert && threadIdx.x == 0) item.store_score(log_determinant, distance);
  if (sweep == Sweep::kScore) return;
  for (int j = warp_id(); j < size; j += kThreads / kWarp) {
    double sum = 0;
    for (int i = j + lane_id(); i < size; i += kWarp)
      sum += whitener(blockIdx.x, i, j) * whitened[i];
    sum = warp_sum(sum);
    if (lane_id() != 0) continue;
    solution[j] = sum;
    if (sweep == Sweep::kSolve) item.store_solution(j, sum);
  }
  __syncthreads();
  if (sweep == Sweep::kInvert) add_inverse(item, large.inverses, solution, blocks.side.observed);
}

}  // namespace

void gather_blocks(const Blocks& blocks, const LargeBlocks& large, cudaStream_t stream) {
  const int64_t entries = large.factors.count * large.factors.factors.stride;
  gather_kernel<<<blocks_for(entries), kThreads, 0, stream>>>(blocks, large);
}

void apply_blocks(const Blocks& blocks, const LargeBlocks& large, Sweep sweep,
                  cudaStream_t stream) {
  const std::size_t bytes = 2 * sizeof(double) * large.piece.capacity;
  apply_kernel<<<large.factors.count, kThreads, bytes, stream>>>(blocks, large, sweep);
}

}  // namespace gpuem::kernels
