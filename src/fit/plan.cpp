#include "fit/plan.hpp"

#include <algorithm>
#include <cmath>

#include "fit/climb.hpp"
#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

constexpr double kMostBytes = 512e6;
constexpr int kMostAtOnce = 32;
constexpr int kMostEntrants = 6;

// A stage may cost this many multiply-adds, about a second of one core, or this many passes over
// all rows if that is more.
constexpr double kFreeWork = 1e10;
constexpr double kFullPasses = 8;

constexpr double kPassesOfStart = 25;  // on average, as most are dropped early
constexpr double kPassesOfEntrant = 8;
constexpr int64_t kGrowth = 8;  // of the sample, from stage to stage

int clamped(double value, int least, int most) {
  return static_cast<int>(std::clamp<double>(value, least, most));
}

/// Enough rows to tell the components apart, and to estimate their covariances.
double sample_size(const Summary& summary, int components) {
  const double observed = observed_share(summary);
  const double rarest =
      std::ranges::min(summary.columns, {}, &ColumnSummary::weight).weight / summary.weight;
  const double each = 300.0 + 20 * summary.dimension();
  return std::max(std::max(2000.0, components * each) / std::max(0.1, observed * observed),
                  components * 50 / rarest);
}

}  // namespace

Plan::Plan(const Summary& summary, const FitOptions& options) {
  const int k = options.components;
  const double d = summary.dimension();
  const auto usable = static_cast<double>(summary.usable_rows);
  const auto work = [&](int64_t stride) {
    return k * (usable / static_cast<double>(stride) * (d * d + 50) + 10 * d * d * d + 2e4);
  };
  const double budget = std::max(kFreeWork, kFullPasses * work(1));
  most_at_once = clamped(kMostBytes / Climb::bytes(k, summary.dimension()), 1, kMostAtOnce);

  const bool single = options.starts == 1 || (options.start && options.start->has_means) ||
                      (options.starts == 0 && k == 1);
  auto stride = static_cast<int64_t>(usable / sample_size(summary, k));
  if (single || stride < 3) stride = 1;
  const double affordable = budget / work(stride) / kPassesOfStart;
  starts = options.starts > 0 ? options.starts : clamped(affordable / 3, 4, k == 2 ? 16 : 32);
  if (single) starts = 1;
  if (!single && k > 1 && !options.start) {
    moves = std::min(most_at_once, clamped(affordable / 6, 2, std::min(4 * (k - 1), 16)));
    // Optima that are nearly as good as each other cannot be told apart on a sample.
    patience = stride > 1 ? std::min(k - 1, 4) : std::min(2 * k, 8);
  }

  stages.push_back({stride, 0, budget / work(stride)});
  while (stride > 1) {
    stride = stride < 3 * kGrowth ? 1 : stride / kGrowth;
    const double passes = budget / work(stride);
    stages.push_back({stride,
                      clamped(passes / kPassesOfEntrant, 1, std::min(kMostEntrants, most_at_once)),
                      passes});
  }
}

}  // namespace gpuem
