// Exact EM by the textbook formulas, in long double. It shares no code with the library.
#pragma once

#include "matrix.hpp"

namespace test {

struct Reference {
  Matrix log_densities;     // N x K, without the mixing weights
  Matrix responsibilities;  // N x K
  Matrix imputed;           // N x D
  Vector row_loglik;        // N, unweighted
  double loglik = 0;        // of the given mixture
  Mixture next;             // after one unregularised iteration
};

/// Empty `weights` mean none. If there is an N x K `assignment`, the M-step uses it in place of
/// the responsibilities. A component without rows keeps its mean and covariance.
Reference oracle(const Matrix& table, const Mixture& mixture, const Vector& weights = {},
                 const Matrix* assignment = nullptr);

/// The N x K responsibilities that labels stand for.
Matrix one_hot(const Labels& labels, int64_t components);

}  // namespace test
