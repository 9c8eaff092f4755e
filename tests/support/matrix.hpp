// Plain host arrays and mixtures, and how far apart two of them are.
#pragma once

#include <cstdint>
#include <vector>

#include "gpuem.h"

namespace test {

using Vector = std::vector<double>;
using Labels = std::vector<int64_t>;

/// Row-major. In a table, NaN is a gap.
struct Matrix {
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns, double fill = 0)
      : rows(rows), columns(columns), values(rows * columns, fill) {}
  Matrix(std::initializer_list<std::initializer_list<double>> lines);

  double& operator()(int64_t i, int64_t j) { return values[i * columns + j]; }
  double operator()(int64_t i, int64_t j) const { return values[i * columns + j]; }
  bool operator==(const Matrix&) const = default;

  /// The chosen rows, in that order.
  [[nodiscard]] Matrix select(const std::vector<int64_t>& chosen) const;

  int64_t rows = 0;
  int64_t columns = 0;
  Vector values;
};

struct Mixture {
  Mixture() = default;
  /// Equal weights, zero means and identity covariances.
  Mixture(int64_t components, int64_t columns);

  [[nodiscard]] int64_t components() const { return means.rows; }
  [[nodiscard]] int64_t columns() const { return means.columns; }
  double& covariance(int64_t k, int64_t a, int64_t b) { return covariances(k, a * columns() + b); }
  [[nodiscard]] double covariance(int64_t k, int64_t a, int64_t b) const {
    return covariances(k, a * columns() + b);
  }
  bool operator==(const Mixture&) const = default;

  Vector weights;      // K
  Matrix means;        // K x D
  Matrix covariances;  // K x (D * D)
};

/// Descriptors for the C ABI. They point into their argument.
gpuem_array describe(const Vector& vector);
gpuem_array describe(const Labels& labels);
gpuem_array describe(const Matrix& matrix);

struct MixtureArrays {
  gpuem_array weights;
  gpuem_array means;
  gpuem_array covariances;
};
MixtureArrays describe(const Mixture& mixture);

/// The largest error, relative where the expected value exceeds 1 and absolute elsewhere.
/// Infinite if a value is NaN or the sizes differ.
double difference(double actual, double expected);
double difference(const Vector& actual, const Vector& expected);
double difference(const Matrix& actual, const Matrix& expected);

/// The largest error: of weights absolute, of means and covariances in standard deviations.
double difference(const Mixture& actual, const Mixture& expected);

}  // namespace test
