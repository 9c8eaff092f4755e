// The vector loops of the CPU back end, compiled for each instruction set.
//
// Unless a kernel says otherwise its lanes are rows, and it may read and write up to the next
// multiple of kMostLanes rows. What it reads there has no effect on the rows that count.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/layout.hpp"
#include "table.hpp"

namespace gpuem::cpu {

/// The distance between the rows of an f64 array that has an entry for each row of a tile.
inline constexpr int64_t kRowStride = kTileRows<float> + 8;

/// A mean as the sum of two parts, so that f32 rows far from the origin lose nothing in centring.
template <class T>
struct Centre {
  const T* high;
  const T* low;
};

/// The rows of a tile minus a mean.
template <class T>
struct Centred {
  const T* values;   // columns x stride
  const T* present;  // likewise, or null: 1, but 0 where the value is centred already
  int64_t stride;
  int columns;
  int rows;
  Centre<T> centre;
};

/// Where entry (i, j) of a whitener, the inverse of a lower Cholesky factor, lies. Its rows are
/// interleaved in fours.
constexpr int64_t whitener_entry(int64_t i, int64_t j) {
  return 8 * (i / 4) * (i / 4 + 1) + 4 * j + i % 4;
}
constexpr int64_t whitener_size(int order) { return whitener_entry(round_up(order, 4), 0); }

/// Rows whose gaps are to be filled.
template <class T>
struct Ragged {
  const T* values;     // rows x width, with NaN for gaps
  const T* precision;  // columns x width
  int64_t width;       // the columns, and zeros up to a multiple of 64 bytes
  Centre<T> centre;
};

/// For each row, the block of a symmetric matrix at the columns that the row lists.
struct Blocks {
  const Column* columns;  // order x stride
  int64_t stride;
  int order;
  int rows;
};

/// The linear systems of some Blocks.
struct Systems {
  const double* matrix;
  int64_t matrix_stride;
  double* solutions;         // order x solution_stride: the right-hand sides, then the solutions
  int64_t solution_stride;   // a multiple of kMostLanes
  double* log_determinants;  // out
  double* distances;         // out: each right-hand side times its solution
  double* inverses;          // out, unless null: a packed triangle of vectors for each `lanes` rows
  double* work;              // block_work_size(order)
};

inline constexpr int kMostBatch = 4;

/// How many vectors of blocks to factor together: as many as stay in the first cache.
constexpr int block_batch(int order) {
  return std::clamp(600 / (order * order + 1), 1, kMostBatch);
}

constexpr int64_t block_work_size(int order) {
  return int64_t{8} * (block_batch(order) + 1) * (order + 5) * (order + 1);
}

/// How tied components differ from their common normal, for rows with patterns of their own.
struct Differences {
  const double* table;  // components x stride: the slopes, or if `duals` the offsets
  int64_t stride;
  int components;
  bool duals;    // whether the rows take the observed side
  double* work;  // differences_work_size(order)
};

inline constexpr int kShiftedTogether = 16;

constexpr int64_t differences_work_size(int order) {
  return int64_t{8} * (order + 4) * (order + 3 * kShiftedTogether + 1);
}

/// Some columns of a tile.
template <class T>
struct Cells {
  const T* values;  // width x stride
  int64_t stride;
  const Column* columns;  // their numbers in the table
  int width;
  int rows;
  bool with_gaps;  // which are NaN
};

/// Whitens a value as (value - centre) * scale + offset. The offset makes up for the rounding of
/// the mean to the centre.
template <class T>
struct Standardiser {
  T centre;
  T scale;
  T offset;
};

/// Consecutive components with diagonal covariances.
template <class T>
struct DiagonalNormals {
  const Standardiser<T>* data;
  int64_t columns;
  int count;

  const Standardiser<T>& operator()(int k, int column) const { return data[k * columns + column]; }
};

inline constexpr int kScoredTogether = 4;   // components whose distances stay in registers
inline constexpr int kSummedTogether = 16;  // components whose shares stay in the first cache

/// For four columns, the sums of the shares times these.
struct FourSums {
  double values[4];  // less the centre
  double squares[4];
  double gaps[4];  // 1 for each
};

struct Softmax {
  const double* log_densities;  // components x kRowStride
  const double* log_weights;    // of the components
  const double* row_weights;    // or null
  int components;
  int rows;
  double* shares;      // out, and may be `log_densities`: responsibilities, then zeros
  bool weigh;          // whether to multiply the shares by the rows' weights
  double* row_loglik;  // out, or null
};

/// A row-major f64 matrix whose stride is a multiple of 8.
struct Matrix {
  double* data;
  int64_t stride;

  double& operator()(int64_t i, int64_t j) const { return data[i * stride + j]; }
};

/// The left factor of a product. Its shape says where it holds zeros that may be skipped.
struct Factor {
  enum class Shape : std::uint8_t { kFull, kLower, kUpper };

  const double* data;
  int64_t row_step;
  int64_t column_step;
  int rows;
  int columns;
  Shape shape = Shape::kFull;
};

/// The kernels that work in the precision of the rows.
template <class T>
struct DenseKernels {
  /// Sets each log-density to `constant` minus half the squared length of the whitened row.
  /// `work` has room for kWorkStride<T> values for each column.
  void (*whiten)(const Centred<T>& rows, const T* whitener, double constant, double* log_densities,
                 T* work);

  /// Adds the rows to moments laid out as in Statistics. The shares are followed by zeros. `work`
  /// has room for one column more than above.
  void (*scatter)(const Centred<T>& rows, const double* shares, double* moments, T* work);

  /// With P the precision and z a centred row with zeros at its gaps, sets `pulls`, gaps x stride,
  /// to -P z at the gaps. Lanes are columns. `work` has room for four rows.
  void (*pull)(const Ragged<T>& rows, const Blocks& gaps, double* pulls, int64_t stride, T* work);

  /// Like `whiten`, for up to kScoredTogether components, each with a constant.
  void (*score_diagonal)(const Cells<T>& cells, const DiagonalNormals<T>& normals,
                         const double* constants, double* log_densities);

  /// Adds to the masses of up to kSummedTogether components, and to ceil(width / 4) sums for each.
  /// The shares are followed by zeros.
  void (*sum_diagonal)(const Cells<T>& cells, const DiagonalNormals<T>& normals,
                       const double* shares, double* masses, FourSums* sums);

  /// Writes the rows in f64, columns x kRowStride.
  void (*centre)(const Centred<T>& rows, double* centred);
};

struct Kernels {
  const char* target;
  int lanes;  // of f64
  DenseKernels<float> f32;
  DenseKernels<double> f64;

  /// Also adds `mark` to the marks of the rows that have a value. The values are followed by NaN.
  ColumnSummary (*summarise)(const double* values, const double* weights, int rows,
                             std::uint64_t mark, std::uint64_t* marks);

  /// Returns the rows' weighted log-likelihood.
  double (*softmax)(const Softmax& rows);

  /// A block that is not positive definite gives NaN.
  void (*solve_blocks)(const Blocks& blocks, const Systems& systems);

  /// Adds to moments laid out as in Statistics, at each row's columns, its share times its inverse.
  /// If `duals`, adds the moments of its solution instead, less that. Shares are followed by zeros.
  void (*add_blocks)(const Blocks& blocks, const Systems& solved, const double* shares, bool duals,
                     double* moments);

  /// Adds to `sums` the dot products of the lines of `left`, which end in zeros, with those of
  /// `right`, up to a multiple of 4. Both have the stride kRowStride.
  void (*add_dots)(const double* left, int height, const double* right, int width, int rows,
                   Matrix sums);

  /// Adds to each component's log-densities the terms that come from the rows' blocks.
  void (*score_differences)(const Blocks& blocks, const Systems& solved,
                            const Differences& differences, double* log_densities);

  /// Adds the blocks' terms to each component's D sums. Then makes the solutions and inverses those
  /// of the mixture of components, to be summed with the `weights`, the totals of the rows' shares.
  void (*add_differences)(const Blocks& blocks, const Systems& solved,
                          const Differences& differences, const double* shares,
                          const double* weights, Matrix sums);

  /// Adds left times right to `sum`. Lanes are columns, of which it may write to a multiple of 8.
  void (*multiply_add)(const Factor& left, Matrix right, int columns, Matrix sum);

  /// Gaussian elimination of the first `pivots` rows of A, or if `augmented` of [A B], scaled as
  /// for Cholesky. A is symmetric of this order, and B is lower triangular with `pivots` columns.
  /// Zeros follow up to a multiple of 8. Returns half the log-determinant of the pivots' block, or
  /// NaN if it is not positive definite.
  double (*eliminate)(Matrix matrix, int order, int pivots, bool augmented);

  template <class T>
  [[nodiscard]] const DenseKernels<T>& dense() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return f32;
    } else {
      return f64;
    }
  }
};

/// The kernels that this processor can run, the fastest first.
std::span<const Kernels> supported_kernels();

}  // namespace gpuem::cpu
