#include "structures.hpp"

#include <algorithm>

#include "support/problems.hpp"

namespace test {
namespace {

using Rows = std::vector<std::vector<long double>>;

/// The covariance in this order of columns, with the mean beside it.
Rows augmented(const Mixture& mixture, int64_t k, const Labels& order) {
  Rows rows;
  for (const int64_t a : order) {
    rows.emplace_back();
    for (const int64_t b : order) rows.back().push_back(mixture.covariance(k, a, b));
    rows.back().push_back(mixture.means(k, a));
  }
  return rows;
}

void eliminate(Rows& rows, int64_t pivot) {
  const long double scale = rows[pivot][pivot];
  for (long double& entry : rows[pivot]) entry /= scale;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const long double multiple = i == pivot ? 0 : rows[i][pivot];
    for (size_t j = 0; j <= rows.size(); ++j) rows[i][j] -= multiple * rows[pivot][j];
  }
}

}  // namespace

gpuem_array describe_covariances(const Mixture& mixture, int32_t structure) {
  gpuem_array array = describe(mixture).covariances;
  if (structure == GPUEM_TIED) array.shape[0] = 1;
  if (structure == GPUEM_SPHERICAL) array.rank = 1;
  if (structure == GPUEM_DIAGONAL) {
    array.rank = 2;
    array.strides[1] = mixture.columns() + 1;
  }
  return array;
}

Model structured(const Mixture& mixture, int32_t structure) {
  Call call;
  const MixtureArrays arrays = describe(mixture);
  const gpuem_array covariances = describe_covariances(mixture, structure);
  gpuem_model* model = nullptr;
  call.check(gpuem_model_create(&arrays.weights, &arrays.means, &covariances, &model, &call));
  return Model(model);
}

Model random_model(int64_t components, int64_t columns, int32_t structure) {
  return structured(generate({.rows = 1, .columns = columns, .components = components}).truth,
                    structure);
}

Mixture constrained(const Mixture& full, int32_t structure) {
  const int64_t d = full.columns();
  const auto entry = [&](int64_t k, int64_t a, int64_t b) {
    double sum = 0;
    if (structure == GPUEM_TIED) {
      for (int64_t c = 0; c < full.components(); ++c) {
        sum += full.weights[c] * full.covariance(c, a, b);
      }
    } else if (structure == GPUEM_SPHERICAL && a == b) {
      for (int64_t j = 0; j < d; ++j) sum += full.covariance(k, j, j) / d;
    } else if (structure == GPUEM_FULL || a == b) {
      sum = full.covariance(k, a, b);
    }
    return sum;
  };
  Mixture result = full;
  for (int64_t k = 0; k < full.components(); ++k) {
    for (int64_t at = 0; at < d * d; ++at) result.covariances(k, at) = entry(k, at / d, at % d);
  }
  return result;
}

Regression oracle_regression(const Mixture& mixture, const Labels& known) {
  const int64_t d = mixture.columns();
  const int64_t p = std::ssize(known);
  const int64_t m = d - p;
  Labels order = known;
  for (int64_t j = 0; j < d; ++j) {
    if (std::ranges::count(known, j) == 0) order.push_back(j);
  }
  Regression result{Matrix(mixture.components(), m * p), Mixture(mixture.components(), m)};
  for (int64_t k = 0; k < mixture.components(); ++k) {
    Rows rows = augmented(mixture, k, order);
    for (int64_t pivot = 0; pivot < p; ++pivot) eliminate(rows, pivot);
    for (int64_t i = 0; i < m; ++i) {
      result.residual.means(k, i) = rows[p + i][d];
      for (int64_t j = 0; j < p; ++j) result.slopes(k, i * p + j) = rows[j][p + i];
      for (int64_t j = 0; j < m; ++j) result.residual.covariance(k, i, j) = rows[p + i][p + j];
    }
  }
  return result;
}

}  // namespace test
