#include "matrix.hpp"

#include <algorithm>
#include <cmath>

namespace test {
namespace {

double scaled_error(double actual, double expected, double scale) {
  const double error = std::abs(actual - expected) / scale;
  return std::isnan(error) ? HUGE_VAL : error;
}

}  // namespace

Matrix::Matrix(std::initializer_list<std::initializer_list<double>> lines)
    : rows(std::ssize(lines)), columns(std::ssize(*lines.begin())) {
  for (const auto& line : lines) values.insert(values.end(), line);
}

Matrix Matrix::select(const std::vector<int64_t>& chosen) const {
  Matrix result(std::ssize(chosen), columns);
  for (int64_t i = 0; i < result.rows; ++i) {
    std::copy_n(&values[chosen[i] * columns], columns, &result(i, 0));
  }
  return result;
}

Mixture::Mixture(int64_t components, int64_t columns)
    : weights(components, 1 / static_cast<double>(components)),
      means(components, columns),
      covariances(components, columns * columns) {
  for (int64_t k = 0; k < components; ++k) {
    for (int64_t j = 0; j < columns; ++j) covariance(k, j, j) = 1;
  }
}

gpuem_array describe(const Vector& vector) {
  return gpuem_vector(vector.data(), GPUEM_F64, GPUEM_HOST, std::ssize(vector));
}

gpuem_array describe(const Labels& labels) {
  return gpuem_vector(labels.data(), GPUEM_I64, GPUEM_HOST, std::ssize(labels));
}

gpuem_array describe(const Matrix& matrix) {
  return gpuem_matrix(matrix.values.data(), GPUEM_F64, GPUEM_HOST, matrix.rows, matrix.columns);
}

MixtureArrays describe(const Mixture& mixture) {
  return {describe(mixture.weights), describe(mixture.means),
          gpuem_matrices(mixture.covariances.values.data(), GPUEM_F64, GPUEM_HOST,
                         mixture.components(), mixture.columns(), mixture.columns())};
}

double difference(double actual, double expected) {
  return scaled_error(actual, expected, std::max(1.0, std::abs(expected)));
}

double difference(const Vector& actual, const Vector& expected) {
  if (actual.size() != expected.size()) return HUGE_VAL;
  double worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    worst = std::max(worst, difference(actual[i], expected[i]));
  }
  return worst;
}

double difference(const Matrix& actual, const Matrix& expected) {
  return actual.rows == expected.rows ? difference(actual.values, expected.values) : HUGE_VAL;
}

double difference(const Mixture& actual, const Mixture& expected) {
  if (actual.components() != expected.components() || actual.columns() != expected.columns()) {
    return HUGE_VAL;
  }
  double worst = difference(actual.weights, expected.weights);
  for (int64_t k = 0; k < expected.components(); ++k) {
    const auto deviation = [&](int64_t j) { return std::sqrt(expected.covariance(k, j, j)); };
    for (int64_t a = 0; a < expected.columns(); ++a) {
      worst = std::max(worst, scaled_error(actual.means(k, a), expected.means(k, a), deviation(a)));
      for (int64_t b = 0; b < expected.columns(); ++b) {
        worst =
            std::max(worst, scaled_error(actual.covariance(k, a, b), expected.covariance(k, a, b),
                                         deviation(a) * deviation(b)));
      }
    }
  }
  return worst;
}

}  // namespace test
