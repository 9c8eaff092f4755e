// Solves or inverts each row's own block, in registers, with the symmetric sweep operator.
//
// A square of kSide x kSide threads owns one row and component. Thread (p, q) holds the entries
// (a * kSide + p, b * kSide + q) for a >= b, so the work stays even as the pivot moves. Each
// pivot's column goes round through shared memory, unless one thread holds it all. Components are
// the fastest index, so neighbours read and add to neighbouring cells.
//
// Small blocks are bound by those scattered reads and additions, large ones by the f64 pipe.
#include <bit>

#include "block_item.cuh"
#include "log_product.cuh"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

constexpr int block_threads(int side) { return side < 16 ? 128 : 256; }

/// One pivot's column, by residue and then by step, with -1 in the pivot's own place.
template <int kSide, int kSteps>
struct alignas(16) Column {
  double entries[kSide][round_up(kSteps, 2) | 2];  // an odd number of 16 bytes, to spread the banks
  double pivot;
  double right_side;
};

template <int kSide, int kSteps, Sweep kSweep>
class Block {
 public:
  __device__ __forceinline__ Block(const BlockItem& item, bool has_right_side)
      : p_(threadIdx.x / kSide % kSide), q_(threadIdx.x % kSide) {
#pragma unroll
    for (int a = 0; a < kSteps; ++a) {
      rows_[a] = item.column(a * kSide + p_);
      columns_[a] = item.column(a * kSide + q_);
      right_side_[a] = has_right_side ? item.right_side(a * kSide + p_, rows_[a]) : 0.0;
    }
#pragma unroll
    for (int a = 0; a < kSteps; ++a) {
#pragma unroll
      for (int b = 0; b < a; ++b) at(a, b) = rows_[a] < 0 ? 0.0 : item.entry(rows_[a], columns_[b]);
      const int low = min(rows_[a], columns_[a]);
      const double padding = p_ == q_ ? 1 : 0;
      at(a, a) = low < 0 ? padding : item.entry(max(rows_[a], columns_[a]), low);
    }
  }

  /// Sweeps the first `pivots` columns. `buffers` are the square's two, used in turn.
  __device__ __forceinline__ void sweep(int pivots, Column<kSide, kSteps>* buffers) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (kSide == 1) {
        Column<kSide, kSteps> column;
        if (step < pivots) sweep_one(step, 0, column);
      } else {
#pragma unroll 1
        for (int turn = 0; turn < min(kSide, pivots - step * kSide); ++turn) {
          sweep_one(step, turn, buffers[turn % 2]);
        }
      }
    }
  }

  __device__ __forceinline__ void store(const BlockItem& item) const {
    if (p_ == 0 && q_ == 0) item.store_score(determinant_.value(), distance_);
    if constexpr (kSweep == Sweep::kSolve) {
      if (q_ != 0) return;
#pragma unroll
      for (int a = 0; a < kSteps; ++a) item.store_solution(a * kSide + p_, right_side_[a]);
    }
  }

  /// The sweep has left minus the inverse in the matrix, and the solution in the right-hand side.
  __device__ __forceinline__ void add(const BlockItem& item, double responsibility, bool observed,
                                      Column<kSide, kSteps>& buffer) {
    double scales[kSteps];
    double solution[kSteps];
    if (kSide > 1 && observed) publish_solution(buffer);
    if (responsibility == 0) return;
#pragma unroll
    for (int b = 0; b < kSteps; ++b) {
      scales[b] = item.scale(max(columns_[b], 0));
      solution[b] = kSide > 1 && observed ? buffer.entries[q_][b] : right_side_[b];
    }
    const Bounds bounds = item.bounds();
    const double units = responsibility / bounds.scatter * (observed ? 1 : -1) * kFixedPointOne;
    const double sum_units = observed ? responsibility / bounds.sum() * kFixedPointOne : 0.0;
#pragma unroll
    for (int a = 0; a < kSteps; ++a) {
      if (rows_[a] < 0) break;
      const double scale = kSide == 1 ? scales[a] : item.scale(rows_[a]);
      if (observed && q_ == a % kSide) item.add(rows_[a], -1, right_side_[a] * scale * sum_units);
#pragma unroll
      for (int b = 0; b <= a; ++b) {
        if (b == a && q_ > p_) continue;
        const double term = (right_side_[a] * solution[b] + at(a, b)) * scales[b];
        item.add(rows_[a], columns_[b], term * (scale * units));
      }
    }
  }

  __device__ __forceinline__ void keep(const BlockItem& item) {
#pragma unroll
    for (int a = 0; a < kSteps; ++a) {
#pragma unroll
      for (int b = 0; b <= a; ++b) item.keep_inverse(a * kSide + p_, b * kSide + q_, -at(a, b));
    }
  }

 private:
  __device__ __forceinline__ double& at(int a, int b) { return matrix_[triangle(a) + b]; }

  static __device__ __forceinline__ void meet() {
    if (kSide * kSide > kWarp) {
      __syncthreads();
    } else if (kSide > 1) {
      __syncwarp();
    }
  }

  __device__ __forceinline__ void publish_solution(Column<kSide, kSteps>& buffer) const {
    meet();
    if (q_ == 0) {
#pragma unroll
      for (int a = 0; a < kSteps; ++a) buffer.entries[p_][a] = right_side_[a];
    }
    meet();
  }

  /// The pivot's row and column are cleared, so that one update serves every entry.
  __device__ __forceinline__ void publish(int step, int turn, Column<kSide, kSteps>& column) {
    if (q_ == turn) {
      column.entries[p_][step] = p_ == turn ? -1.0 : at(step, step);
      if (p_ == turn) {
        column.pivot = at(step, step);
        column.right_side = right_side_[step];
      }
#pragma unroll
      for (int a = step; a < kSteps; ++a) {
        if (a > step) column.entries[p_][a] = at(a, step);
        if (kSweep != Sweep::kScore) at(a, step) = 0;
      }
    }
    if (kSweep != Sweep::kScore && p_ == turn) {
      right_side_[step] = 0;
#pragma unroll
      for (int b = 0; b <= step; ++b) {
        if (b < step) column.entries[q_][b] = at(step, b);
        at(step, b) = 0;
      }
    }
  }

  /// A score needs only the columns from the pivot on, and a solution only the rows.
  __device__ __forceinline__ void sweep_one(int step, int turn, Column<kSide, kSteps>& column) {
    publish(step, turn, column);
    meet();
    const int first_column = kSweep == Sweep::kScore ? step : 0;
    const int first_row = kSweep == Sweep::kInvert ? 0 : step;
    const double inverse = reciprocal(column.pivot);
    const double ratio = column.right_side * inverse;
    distance_ += column.right_side * ratio;
    determinant_.multiply(column.pivot);
    double multiples[kSteps];
#pragma unroll
    for (int b = first_column; b < kSteps; ++b) multiples[b] = column.entries[q_][b] * inverse;
#pragma unroll
    for (int a = first_column; a < kSteps; ++a) {
      const double entry = column.entries[p_][a];
      right_side_[a] -= entry * ratio;
      if (a < first_row) continue;
#pragma unroll
      for (int b = first_column; b <= a; ++b) at(a, b) -= entry * multiples[b];
    }
  }

  int p_;
  int q_;
  int rows_[kSteps];  // the table's columns at this thread's rows of the block
  int columns_[kSteps];
  double matrix_[triangle(kSteps)];
  double right_side_[kSteps];
  double distance_ = 0;
  LogProduct determinant_;
};

template <int kSide, int kSteps, Sweep kSweep>
__global__ void __launch_bounds__(block_threads(kSide))
    sweep_kernel(const __grid_constant__ Blocks blocks, const __grid_constant__ Segment piece) {
  constexpr unsigned kSquares = block_threads(kSide) / (kSide * kSide);
  __shared__ Column<kSide, kSteps> buffers[kSide == 1 ? 1 : kSquares][2];
  const unsigned square = threadIdx.x / (kSide * kSide);
  const unsigned first = blockIdx.x * kSquares;
  const unsigned last =
      min(first + kSquares, piece.rows * blocks.mixtures.shape.all_components()) - 1;
  const bool live = first + square <= last;
  const BlockItem item(blocks, piece, min(first + square, last));
  // A piece's rows are sorted by size, so the largest of this block is at one of its ends.
  const int pivots =
      max(BlockItem(blocks, piece, first).size(), BlockItem(blocks, piece, last).size());
  const double responsibility = kSweep == Sweep::kInvert && live ? item.responsibility() : 0.0;
  if (kSweep == Sweep::kInvert) {
    const bool wanted = responsibility != 0 || blocks.inverses.all;
    if (kSide * kSide > kWarp ? !__syncthreads_or(wanted) : !__any_sync(kAllLanes, wanted)) return;
  }

  Block<kSide, kSteps, kSweep> block(item, kSweep != Sweep::kInvert || blocks.side.observed);
  auto* const mine = buffers[kSide == 1 ? 0 : square];
  block.sweep(pivots, mine);
  if constexpr (kSweep == Sweep::kInvert) {
    if (!item.keeps_inverse()) return block.add(item, responsibility, blocks.side.observed, *mine);
    if (live) block.keep(item);
  } else if (live) {
    block.store(item);
  }
}

/// Launches the kernel of this capacity, or tries the next.
template <int kCapacity>
void launch(const Blocks& blocks, const Segment& piece, Sweep sweep, cudaStream_t stream) {
  if constexpr (kCapacity < kLargestSmallBlock) {
    if (piece.capacity > kCapacity) {
      return launch<block_capacity(kCapacity + 1)>(blocks, piece, sweep, stream);
    }
  }
  // The smallest square that keeps a thread's share to 12 x 12. That takes all its registers, but a
  // larger square would pass more through shared memory, and split the sectors of the sums.
  constexpr int kSide = static_cast<int>(std::bit_ceil<unsigned>(ceil_div(kCapacity, 12)));
  constexpr int kSteps = kCapacity / kSide;
  auto kernel = sweep_kernel<kSide, kSteps, Sweep::kScore>;
  if (sweep == Sweep::kSolve) kernel = sweep_kernel<kSide, kSteps, Sweep::kSolve>;
  if (sweep == Sweep::kInvert) kernel = sweep_kernel<kSide, kSteps, Sweep::kInvert>;
  const int items = piece.rows * blocks.mixtures.shape.all_components();
  const int grid = ceil_div(items, block_threads(kSide) / (kSide * kSide));
  kernel<<<grid, block_threads(kSide), 0, stream>>>(blocks, piece);
}

}  // namespace

void sweep_blocks(const Blocks& blocks, const Segment& piece, Sweep sweep, cudaStream_t stream) {
  launch<block_capacity(1)>(blocks, piece, sweep, stream);
}

}  // namespace gpuem::kernels
