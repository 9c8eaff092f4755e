// EM with diagonal covariances by the textbook formulas, for sizes at which the oracle is too slow.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "model.hpp"
#include "support/matrix.hpp"

namespace test {

struct DiagonalProblem {
  Matrix table;
  Vector weights;  // empty for none
  Vector known;    // a component for each row, or -1; empty for none
  gpuem::Mixture mixture;
};

struct DiagonalReference {
  explicit DiagonalReference(const DiagonalProblem& problem)
      : log_densities(problem.table.rows, problem.mixture.components),
        responsibilities(log_densities),
        imputed(problem.table),
        variances(problem.table.rows, problem.table.columns),
        next(problem.mixture) {
    for (int64_t i = 0; i < problem.table.rows; ++i) {
      expect(problem, i);
      impute(problem, i);
      loglik += shares.back() * row_loglik.back();
    }
    for (int k = 0; k < next.components; ++k) maximise(problem, k);
  }

  Matrix log_densities;
  Matrix responsibilities;
  Matrix imputed;
  Matrix variances;  // 0 where observed
  Vector row_loglik;
  Vector shares;  // the row weights, with 0 for empty rows
  double loglik = 0;
  gpuem::Mixture next;

 private:
  void expect(const DiagonalProblem& problem, int64_t i) {
    const gpuem::Mixture& mixture = problem.mixture;
    const int known = problem.known.empty() ? -1 : static_cast<int>(problem.known[i]);
    bool empty = true;
    Vector terms;
    for (int k = 0; k < mixture.components; ++k) {
      long double sum = 0;
      for (int j = 0; j < mixture.columns; ++j) {
        const double z = problem.table(i, j) - mixture.mean(k)[j];
        const double variance = mixture.covariance(k)[j];
        if (std::isnan(z)) continue;
        empty = false;
        sum += z * z / variance + std::log(2 * std::numbers::pi * variance);
      }
      log_densities(i, k) = static_cast<double>(-sum / 2);
      const bool possible = known < 0 || known == k;
      terms.push_back(possible ? log_densities(i, k) + std::log(mixture.weights[k]) : -HUGE_VAL);
    }
    const double top = std::ranges::max(terms);
    for (double& term : terms) term = std::exp(term - top);
    const double sum = std::reduce(terms.begin(), terms.end());
    for (int k = 0; k < mixture.components; ++k) responsibilities(i, k) = terms[k] / sum;
    row_loglik.push_back(empty ? 0 : top + std::log(sum));
    const double weight = problem.weights.empty() ? 1 : problem.weights[i];
    shares.push_back(empty ? 0 : weight);
  }

  void impute(const DiagonalProblem& problem, int64_t i) {
    const gpuem::Mixture& mixture = problem.mixture;
    for (int j = 0; j < mixture.columns; ++j) {
      if (!std::isnan(problem.table(i, j))) continue;
      imputed(i, j) = 0;
      for (int k = 0; k < mixture.components; ++k) {
        imputed(i, j) += responsibilities(i, k) * mixture.mean(k)[j];
      }
      for (int k = 0; k < mixture.components; ++k) {
        const double z = mixture.mean(k)[j] - imputed(i, j);
        variances(i, j) += responsibilities(i, k) * (mixture.covariance(k)[j] + z * z);
      }
    }
  }

  void maximise(const DiagonalProblem& problem, int k) {
    const auto total = [&](auto value) {
      long double sum = 0;
      for (int64_t i = 0; i < problem.table.rows; ++i) {
        sum += static_cast<long double>(shares[i] * responsibilities(i, k)) * value(i);
      }
      return sum;
    };
    const long double mass = total([](int64_t) { return 1; });
    next.weights[k] = static_cast<double>(mass) / std::reduce(shares.begin(), shares.end());
    for (int j = 0; j < next.columns && mass > 0; ++j) {
      const auto gap = [&](int64_t i) { return std::isnan(problem.table(i, j)); };
      const auto z = [&](int64_t i) {
        return gap(i) ? 0 : problem.table(i, j) - problem.mixture.mean(k)[j];
      };
      const long double move = total(z) / mass;
      const long double squares = total([&](int64_t i) {
        return (z(i) - move) * (z(i) - move) + (gap(i) ? problem.mixture.covariance(k)[j] : 0);
      });
      next.mean(k)[j] += static_cast<double>(move);
      next.covariance(k)[j] = static_cast<double>(squares / mass);
    }
  }
};

}  // namespace test
