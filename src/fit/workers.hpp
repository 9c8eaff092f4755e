// Threads for the host's share of a pass, each with matrices to work in.
#pragma once

#include <Eigen/Core>
#include <span>
#include <vector>

#include "model.hpp"

namespace gpuem {

inline auto mean_of(Mixture& mixture, int k) {
  return Eigen::VectorXd::Map(mixture.mean(k), mixture.columns);
}
inline auto mean_of(const Mixture& mixture, int k) {
  return Eigen::VectorXd::Map(mixture.mean(k), mixture.columns);
}
inline auto covariance_of(Mixture& mixture, int k) {
  return Eigen::MatrixXd::Map(mixture.covariance(k), mixture.columns, mixture.columns);
}
inline auto covariance_of(const Mixture& mixture, int k) {
  return Eigen::MatrixXd::Map(mixture.covariance(k), mixture.columns, mixture.columns);
}

/// The variances of component k, whatever the structure. `covariance_of` needs whole matrices.
template <class AnyMixture>
auto variances_of(AnyMixture& mixture, int k) {
  const Eigen::InnerStride<> stride(is_diagonal(mixture.structure) ? 1 : mixture.columns + 1);
  return Eigen::VectorXd::Map(mixture.covariance(k), mixture.columns, stride);
}

/// Replaces the lower triangle with its Cholesky factor. False if it is not positive definite.
bool factorise(Eigen::Ref<Eigen::MatrixXd> matrix);

/// Each takes its size when first assigned, so a worker that never runs costs no memory.
struct Scratch {
  Eigen::MatrixXd matrix;
  Eigen::MatrixXd other;
  Eigen::VectorXd vector;
};

/// A view of a team, and of a Scratch for each of its workers.
struct Workers {
  Team& team;
  std::span<Scratch> scratch;

  /// Calls `body(k, scratch)` for each component. It may cost a few factorisations.
  template <class Body>
  void for_components(const Mixture& mixture, const Body& body) const {
    team.run(mixture.components, operations(mixture),
             [&](int64_t k, int worker) { body(static_cast<int>(k), scratch[worker]); });
  }

  /// Calls `body(model, workers)` for each of `models` mixtures like this one. The threads share
  /// out the models or else the components of each, whichever are more.
  template <class Body>
  void for_models(int models, const Mixture& like, const Body& body) const {
    if (models < like.components && models < std::ssize(scratch)) {
      for (int model = 0; model < models; ++model) body(model, *this);
    } else if (models == 1) {
      body(0, *this);
    } else {
      team.run(models, 3 * models * operations(like), [&](int64_t model, int worker) {
        Team alone(1);
        body(static_cast<int>(model), Workers{alone, scratch.subspan(worker, 1)});
      });
    }
  }

 private:
  static double operations(const Mixture& mixture) {
    const double d = mixture.columns;
    return static_cast<double>(mixture.covariances.size()) *
               (is_diagonal(mixture.structure) ? 20 : d + 50) +
           1000.0 * mixture.components;
  }
};

}  // namespace gpuem
