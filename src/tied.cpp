#include "tied.hpp"

#include <algorithm>
#include <cmath>

namespace gpuem {

// The limits keep errors some times below 1e-4 in f32 and 1e-10 in f64. Wide rows have squared
// distances near D, and rounding to match, by any method.
TiedFrame::TiedFrame(int components, int columns, Type precision)
    : components(components),
      most_cancellation(precision == Type::kF32 ? std::clamp(8 * columns, 200, 2000) : 3e4),
      common(1, columns),
      offsets(int64_t{components} * columns),
      slopes(offsets.size()),
      constants(components) {}

void TiedFrame::set(const Mixture& mixture) {
  const int64_t d = common.columns;
  std::ranges::copy(mixture.covariances, common.covariances.begin());
  for (int64_t j = 0; j < d; ++j) {
    // Averaging differences leaves no offset at all in a constant column.
    double sum = 0;
    for (int k = 1; k < components; ++k) sum += mixture.mean(k)[j] - mixture.means[j];
    common.means[j] = mixture.means[j] + sum / components;
    for (int k = 0; k < components; ++k) offsets[k * d + j] = mixture.mean(k)[j] - common.means[j];
  }
}

bool TiedFrame::scores_accurately() const {
  const int64_t d = common.columns;
  for (int k = 0; k < components; ++k) {
    // The size of the terms in the slopes' product with a row of the component.
    double squares = 0;
    for (int64_t j = 0, at = k * d; j < d; ++j, ++at) {
      const double term = offsets[at] * slopes[at];
      squares += term * term + common.covariance(0, j, j) * slopes[at] * slopes[at];
    }
    if (!(std::sqrt(squares) - 2 * constants[k] <= most_cancellation)) return false;
  }
  return true;
}

bool TiedFrame::to_moments(const PooledSums& pooled, const Statistics& statistics,
                           int model) const {
  const int d = common.columns;
  const int size = statistics.moments_size();
  double* const first = statistics.moments(model * components);
  std::copy_n(pooled.moments, size, first);
  std::fill_n(first + size, int64_t{components - 1} * size, 0.0);
  for (int k = 0; k < components; ++k) {
    const double mass = pooled.sums[k * pooled.stride];
    const double* const sums = pooled.sums + k * pooled.stride + 1;
    const double* const offset = &offsets[int64_t{k} * d];
    double* const moments = statistics.moments(model * components + k);
    moments[0] = mass;
    for (int i = 0; i < d; ++i) {
      const double sum = moments[statistics.sum_at(i)] = sums[i] - mass * offset[i];
      double* const scatter = first + statistics.sum_at(i) + 1;
      for (int j = 0; j <= i; ++j) scatter[j] -= sum * offset[j] + offset[i] * sums[j];
    }
  }
  // The rows may lie far closer to their means than the covariance led one to expect.
  for (int i = 1; i <= d; ++i) {
    if (!(pooled.moments[packed(i, i)] <= most_cancellation * first[packed(i, i)])) return false;
  }
  return !std::isnan(pooled.moments[0]);
}

}  // namespace gpuem
