#include "statistics.hpp"

#include <algorithm>
#include <numeric>

namespace gpuem {
namespace {

// Below this share of the total, the moments are made of numbers that underflowed.
constexpr double kLeastShare = 1e-30;

/// Copies the lower triangle to the upper one in strips, so that the strided side stays in cache.
void mirror(double* matrix, int64_t d) {
  constexpr int64_t kStrip = 8;
  for (int64_t first = 0; first < d; first += kStrip) {
    for (int64_t i = first; i < d; ++i) {
      for (int64_t j = first; j < std::min(first + kStrip, i); ++j) {
        matrix[j * d + i] = matrix[i * d + j];
      }
    }
  }
}

/// A component's moments, and how far its mean moves.
struct Component {
  /// Entry (i, j) of its covariance about the new mean, for j <= i.
  [[nodiscard]] double covariance(int i, int j) const {
    return moments[triangle(i + 1) + j + 1] * inverse_mass - move[i] * move[j];
  }

  const double* moments;
  const double* move;
  double inverse_mass;
};

void update_covariance(const Component& component, int k, Mixture& next) {
  const int d = next.columns;
  double* const out = next.covariance(k);
  if (!is_diagonal(next.structure)) {
    for (int i = 0; i < d; ++i) {
      for (int j = 0; j <= i; ++j) out[int64_t{i} * d + j] = component.covariance(i, j);
    }
    return mirror(out, d);
  }
  for (int i = 0; i < d; ++i) {
    out[i] = component.moments[1 + d + i] * component.inverse_mass -
             component.move[i] * component.move[i];
  }
  if (next.structure == Structure::kSpherical) std::fill_n(out, d, std::reduce(out, out + d) / d);
}

/// `next` has the moves in place of its means.
void pool_covariances(const Statistics& statistics, int first, double total, Mixture& next,
                      Team& team) {
  const int d = next.columns;
  team.run(d, 2.0 * d * d * next.components, [&](int64_t i, int) {
    double* const row = next.covariance(0) + i * d;
    std::fill_n(row, i + 1, 0.0);
    for (int k = 0; k < next.components; ++k) {
      const double* const moments = statistics.moments(first + k);
      const double* const scatter = moments + triangle(static_cast<int>(i) + 1) + 1;
      const double sum = moments[0] * next.mean(k)[i];
      for (int j = 0; j <= i; ++j) row[j] += scatter[j] - sum * next.mean(k)[j];
    }
    for (int j = 0; j <= i; ++j) row[j] /= total;
  });
  mirror(next.covariance(0), d);
}

}  // namespace

void maximise(const Statistics& statistics, int model, const Mixture& current, Mixture& next,
              Team& team, Fixed fixed) {
  const int first = model * current.components;
  const int d = current.columns;
  const bool tied = current.structure == Structure::kTied;
  const int64_t size = current.shape().covariance_size();
  double total = 0;
  for (int k = 0; k < current.components; ++k) total += statistics.moments(first + k)[0];
  const double operations =
      10.0 * static_cast<double>(current.covariances.size() + current.means.size());
  const auto add_old_mean = [&](int k) {
    for (int i = 0; i < d; ++i) next.mean(k)[i] += current.mean(k)[i];
  };
  team.run(current.components, operations, [&](int64_t task, int) {
    const auto k = static_cast<int>(task);
    const double* const moments = statistics.moments(first + k);
    const bool has_mass = moments[0] / total > kLeastShare;
    const Component component{moments, next.mean(k), 1 / moments[0]};
    next.weights[k] = fixed.weights ? current.weights[k] : moments[0] / total;
    for (int i = 0; i < d; ++i) {
      const double move = moments[statistics.sum_at(i)] * component.inverse_mass;
      next.mean(k)[i] = has_mass && !fixed.means ? move : -0.0;  // adding 0 would change -0
    }
    if (has_mass && !fixed.covariances && !tied) {
      update_covariance(component, k, next);
    } else if (k < current.covariance_count()) {
      std::copy_n(current.covariance(k), size, next.covariance(k));
    }
    if (!tied) add_old_mean(k);
  });
  if (!tied) return;
  if (!fixed.covariances) pool_covariances(statistics, first, total, next, team);
  for (int k = 0; k < current.components; ++k) add_old_mean(k);
}

}  // namespace gpuem
