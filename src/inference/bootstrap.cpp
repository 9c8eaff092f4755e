#include "inference/bootstrap.hpp"

#include <algorithm>
#include <cmath>

namespace gpuem {
namespace {

/// About the first value, so that equal values give 0, and scaled, so that no square overflows.
double standard_deviation(std::span<const double> values) {
  double scale = 0;
  for (const double value : values) scale = std::max(scale, std::abs(value - values[0]));
  if (scale == 0) return 0;
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    const double gap = (value - values[0]) / scale;
    sum += gap;
    squares += gap * gap;
  }
  return scale * std::sqrt((squares - sum * sum / count) / (count - 1));
}

/// The i-th smallest of B values is taken to lie at i / (B + 1), the share of the distribution that
/// is below it on average, so that few replicates do not narrow an interval. Reorders the values.
double quantile(std::span<double> values, double probability) {
  const auto count = static_cast<double>(values.size());
  const double position = std::clamp(probability * (count + 1) - 1, 0.0, count - 1);
  const auto below = values.begin() + static_cast<int64_t>(position);
  std::ranges::nth_element(values, below);
  if (below + 1 == values.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, values.end()),
                   position - std::floor(position));
}

}  // namespace

Bootstrap::Bootstrap(const Rows& rows, const Mixture& original, int64_t replicates,
                     const FitOptions& options, Context& context)
    : shape_(original.shape()),
      summary_(rows.summary()),
      estimates_pairs_(!is_diagonal(original.structure) && !options.fixed.covariances) {
  Refitter(rows, original, options, context).run(replicates, refits_);
  if (!refits_.cancelled && std::ssize(refits_.mixtures) < kLeastRefits) {
    refits_.refuse(kLeastRefits);
  }
}

template <class Statistic>
Mixture Bootstrap::summarise(const Statistic& statistic, Team& team) const {
  constexpr int64_t kRun = 8;  // parameters that share a cache line
  const std::vector<Mixture>& mixtures = refits_.mixtures;
  const int64_t count = std::ssize(mixtures);
  if (count < kLeastRefits) refits_.refuse(kLeastRefits);
  Mixture result = mixtures.front();
  std::vector<Buffer<double>> rooms(team.size());
  for (const auto part : {&Mixture::weights, &Mixture::means, &Mixture::covariances}) {
    const int64_t size = std::ssize(result.*part);
    const double operations = 50.0 * static_cast<double>(size * count);
    team.run(ceil_div(size, kRun), operations, [&](int64_t task, int worker) {
      const int64_t first = task * kRun;
      const int64_t length = std::min(kRun, size - first);
      Buffer<double>& values = rooms[worker];
      values.resize(length * count);
      for (int64_t b = 0; b < count; ++b) {
        for (int64_t i = 0; i < length; ++i) values[i * count + b] = (mixtures[b].*part)[first + i];
      }
      for (int64_t i = 0; i < length; ++i) {
        (result.*part)[first + i] = statistic(std::span(values).subspan(i * count, count));
      }
    });
  }
  return result;
}

// The refits stay near the value that they start from, which would pass for precision.
void Bootstrap::set_unidentified(Mixture& mixture, double value) const {
  if (!estimates_pairs_) return;
  for (int a = 0; a < mixture.columns; ++a) {
    for (int b = 0; b < mixture.columns; ++b) {
      if (summary_.observed_together(a, b)) continue;
      for (int k = 0; k < mixture.covariance_count(); ++k) covariance_of(mixture, k)(a, b) = value;
    }
  }
}

Mixture Bootstrap::standard_errors(Team& team) const {
  Mixture errors = summarise(standard_deviation, team);
  set_unidentified(errors, HUGE_VAL);
  return errors;
}

Mixture Bootstrap::quantiles(double probability, Team& team) const {
  Mixture result =
      summarise([&](std::span<double> values) { return quantile(values, probability); }, team);
  if (probability != 0.5) set_unidentified(result, std::copysign(HUGE_VAL, probability - 0.5));
  return result;
}

}  // namespace gpuem
