// What a pass derives from each covariance before it reads a row.
#pragma once

#include "cpu/kernels.hpp"
#include "model.hpp"

namespace gpuem::cpu {

/// A stride for rows of this many f64 that is an odd number of cache lines.
constexpr int64_t matrix_stride(int64_t columns) { return round_up<int64_t>(columns, 8) | 8; }

/// A worker's room for matrices of order up to D.
class MatrixWork {
 public:
  MatrixWork(const Kernels& kernels, int columns)
      : kernels_(kernels), columns_(columns), data_(3 * square_size()) {}

  [[nodiscard]] int columns() const { return columns_; }

  /// Puts the covariance's rows and columns in this order, and factors the block of the first
  /// `observed`. Returns the log-density at the mean of those columns, or NaN on failure.
  double factor(const double* covariance, const Column* order, int observed);

  /// After `factor`: its first rows hold the upper Cholesky factor, and from column D on the
  /// whitener. The others hold the conditional covariance of the gaps on the diagonal, and from
  /// column D on, minus the gaps' regression on the observed columns.
  [[nodiscard]] Matrix factored() { return {data_.data(), matrix_stride(2 * columns_)}; }

  /// One of three matrices, of which the first two overlap `factored`.
  [[nodiscard]] Matrix square(int number) {
    return {&data_[number * square_size()], matrix_stride(columns_ + 1)};
  }

  /// Sets `product` to left times right.
  void multiply(const Factor& left, Matrix right, int columns, Matrix product) const;

 private:
  [[nodiscard]] int64_t square_size() const {
    return (columns_ + 1) * (matrix_stride(columns_ + 1) + 8);
  }

  const Kernels& kernels_;
  int columns_;
  Buffer<double> data_;
};

/// Normal distributions of some of the columns, as the dense kernels want them.
template <class T>
class Normals {
 public:
  Normals(int count, int most_columns);

  /// Sets distribution `number` to that of the first `observed` columns in this order, and leaves
  /// its factorisation in `work`.
  void set(int number, const double* mean, const double* covariance, const Column* order,
           int observed, MatrixWork& work);

  /// The length of a centre, which ends in zeros.
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] Centre<T> centre(int number) const {
    return {&centres_[2 * number * width_], &centres_[(2 * number + 1) * width_]};
  }
  [[nodiscard]] const T* whitener(int number) const { return &whiteners_[number * size_]; }
  /// The log-density at the mean, or NaN if the covariance is not positive definite.
  [[nodiscard]] double peak(int number) const { return peaks_[number]; }

 private:
  int64_t width_;
  int64_t size_;
  Buffer<T> centres_;
  Buffer<T> whiteners_;
  Buffer<double> peaks_;
};

/// Normal distributions with diagonal covariances.
template <class T>
class Diagonals {
 public:
  Diagonals(int count, int columns);

  void set(int number, const double* mean, const double* variances);

  [[nodiscard]] DiagonalNormals<T> normals(int first, int count) const {
    return {&standardisers_[first * columns_], columns_, count};
  }
  /// Each column's log-density at its mean.
  [[nodiscard]] const double* column_peaks(int number) const {
    return &column_peaks_[number * columns_];
  }
  /// Their sum, or NaN if a variance is not positive and finite.
  [[nodiscard]] double peak(int number) const { return peaks_[number]; }

 private:
  int64_t columns_;
  Buffer<Standardiser<T>> standardisers_;
  Buffer<double> column_peaks_;
  Buffer<double> peaks_;
};

/// All the components of a pass, numbered through the models, over all the columns.
template <class T>
class Components {
 public:
  Components(Shape shape, const Groups& groups);

  /// Threads may set different components at once. A matrix's factors stay in `work`.
  void set(int component, const Mixture& mixture, MatrixWork& work);

  /// Whether the covariances of these components are all positive definite.
  [[nodiscard]] bool sound(int first, int count) const;

  /// Only the one that suits the structure is filled.
  [[nodiscard]] const Normals<T>& normals() const { return normals_; }
  [[nodiscard]] const Diagonals<T>& diagonals() const { return diagonals_; }

  /// The inverse of the covariance, D x normals().width(), in f64 and in the type of the rows. It
  /// exists only if some take the missing side.
  [[nodiscard]] const double* precision(int component) const {
    return &precisions_[component * precision_size_];
  }
  [[nodiscard]] const T* precision_for_rows(int component) const {
    if constexpr (sizeof(T) == sizeof(double)) {
      return precision(component);
    } else {
      return &narrow_precisions_[component * precision_size_];
    }
  }

 private:
  const Column* order_;
  bool diagonal_;
  Normals<T> normals_;
  Diagonals<T> diagonals_;
  int64_t precision_size_;
  Buffer<double> precisions_;
  Buffer<float> narrow_precisions_;
};

}  // namespace gpuem::cpu
