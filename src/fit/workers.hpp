// Threads for the host's share of a pass, each with matrices to work in.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "fit/covariances.hpp"

namespace gpuem {

/// Each takes its size when first assigned, so a worker that never runs costs no memory.
struct Scratch {
  Eigen::MatrixXd matrix;
  Eigen::VectorXd vector;
};

/// A view of a team, and of a Scratch for each of its workers.
struct Workers {
  Team& team;
  std::span<Scratch> scratch;

  /// The calling thread's.
  [[nodiscard]] Scratch& own_scratch() const { return scratch[team.caller()]; }

  /// Calls `body(k, scratch)` for each component. It may cost a few factorisations.
  template <class Body>
  void for_components(const Mixture& mixture, const Body& body) const {
    team.run(mixture.components, operations(mixture),
             [&](int64_t k, int worker) { body(static_cast<int>(k), scratch[worker]); });
  }

  /// The same for each distinct covariance.
  template <class Body>
  void for_covariances(const Mixture& mixture, const Body& body) const {
    if (mixture.covariance_count() == 1) return body(0, own_scratch());
    for_components(mixture, body);
  }

  /// Calls `body(model, workers)` for each of `models` mixtures like this one. Threads that get no
  /// model help with the components of the others.
  template <class Body>
  void for_models(int models, const Mixture& like, const Body& body) const {
    team.branch(models, 3 * models * operations(like), [&](int64_t model, Team& branch) {
      body(static_cast<int>(model), Workers{branch, scratch});
    });
  }

  /// The sum of `body(part)` over the parts of a vector, each an Eigen sequence of its indices.
  /// They depend on its size alone, and so does the result.
  template <class Body>
  [[nodiscard]] double sum(int64_t size, const Body& body) const {
    constexpr int64_t kLeastPart = 8192;
    std::array<double, 32> sums{};
    const int64_t parts = std::clamp<int64_t>(size / kLeastPart, 1, sums.size());
    // Such vectors come from other threads' caches, which is as slow as much arithmetic.
    team.run(parts, 25.0 * static_cast<double>(size), [&](int64_t part, int) {
      const int64_t first = size * part / parts;
      sums[part] = body(Eigen::seqN(first, size * (part + 1) / parts - first));
    });
    return std::accumulate(sums.begin(), sums.begin() + parts, 0.0);
  }

  /// Of two vectors, or expressions of vectors.
  [[nodiscard]] double dot(const auto& left, const auto& right) const {
    return sum(left.size(), [&](auto part) { return left(part).dot(right(part)); });
  }

  void assign(auto&& to, const auto& from) const {
    std::ignore = sum(to.size(), [&](auto part) {
      to(part) = from(part);
      return 0.0;
    });
  }

  /// Copies a mixture to another of its shape.
  void copy(const Mixture& from, Mixture& to) const {
    to.weights = from.weights;
    for (const auto part : {&Mixture::means, &Mixture::covariances}) {
      const int64_t size = std::ssize(from.*part);
      assign(Eigen::VectorXd::Map((to.*part).data(), size),
             Eigen::VectorXd::Map((from.*part).data(), size));
    }
  }

 private:
  static double operations(const Mixture& mixture) {
    const double each = mixture.structure == Structure::kFull ? mixture.columns + 50 : 20;
    return mixture.components *
           (each * static_cast<double>(mixture.shape().covariance_size()) + 1000);
  }
};

}  // namespace gpuem
