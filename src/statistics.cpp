#include "statistics.hpp"

#include <algorithm>

namespace gpuem {
namespace {

// Below this share of the total, the moments are made of numbers that underflowed.
constexpr double kLeastShare = 1e-30;

void update_component(const double* moments, int d, const double* old_mean, double* mean,
                      double* covariance) {
  const double inverse_mass = 1 / moments[0];
  for (int i = 0; i < d; ++i) mean[i] = moments[triangle(i + 1)] * inverse_mass;
  for (int64_t i = 0; i < d; ++i) {
    const double* scatter = moments + triangle(static_cast<int>(i) + 1) + 1;
    for (int j = 0; j <= i; ++j) {
      covariance[i * d + j] = scatter[j] * inverse_mass - mean[i] * mean[j];
    }
  }
  // Mirrored in strips, so that the strided side stays in cache.
  constexpr int64_t kStrip = 8;
  for (int64_t first = 0; first < d; first += kStrip) {
    for (int64_t i = first; i < d; ++i) {
      for (int64_t j = first; j < std::min(first + kStrip, i); ++j) {
        covariance[j * d + i] = covariance[i * d + j];
      }
    }
  }
  for (int i = 0; i < d; ++i) mean[i] += old_mean[i];
}

}  // namespace

void maximise(const Statistics& statistics, int model, const Mixture& current, Mixture& next,
              Team& team) {
  const int first = model * current.components;
  const int d = current.columns;
  double total = 0;
  for (int k = 0; k < current.components; ++k) total += statistics.moments(first + k)[0];
  team.run(current.components, 10.0 * d * d * current.components, [&](int64_t task, int) {
    const auto k = static_cast<int>(task);
    const double* moments = statistics.moments(first + k);
    next.weights[k] = moments[0] / total;
    if (next.weights[k] > kLeastShare) {
      update_component(moments, d, current.mean(k), next.mean(k), next.covariance(k));
    } else {
      std::copy_n(current.mean(k), d, next.mean(k));
      std::copy_n(current.covariance(k), d * d, next.covariance(k));
    }
  });
}

}  // namespace gpuem
