#include "fit/plan.hpp"

#include <algorithm>
#include <cmath>

#include "fit/climb.hpp"
#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

constexpr double kMostBytes = 512e6;
constexpr int kMostAtOnce = 32;
constexpr int kMostReserves = 8;
constexpr int kMostMoves = 16;
constexpr int kGenerations = 12;  // that the budget is shared among
constexpr int kMostEntrants = 6;

// A stage may cost this many multiply-adds, about a second of one core, or this many passes over
// all rows if that is more. Many components have more optima, and get up to four times the first.
constexpr double kFreeWork = 1e10;
constexpr double kFullPasses = 24;

constexpr double kPassesOfStart = 25;  // on average, as most are dropped early
constexpr double kPassesOfEntrant = 8;
constexpr int64_t kLeastStride = 3;  // a larger sample would not repay its making
constexpr int64_t kLeastLaterStride = 6;
constexpr int64_t kGrowth = 8;  // of the sample, from stage to stage

int clamped(double value, int least, int most) {
  return static_cast<int>(std::clamp<double>(value, least, most));
}

/// Enough rows to tell the components apart, and to estimate their covariances.
double sample_size(const Summary& summary, Shape shape) {
  const double observed = observed_share(summary);
  const double rarest =
      std::ranges::min(summary.columns, {}, &ColumnSummary::weight).weight / summary.weight;
  const double k = shape.components;
  const double sparseness = 1 / std::max(0.1, observed * observed);
  const double least = std::max(
      std::max(2000.0, k * (300 + 20 * covariance_width(shape))) * sparseness, k * 50 / rarest);
  // With few rows for each parameter, chance outweighs the gap between overlapping clusters. Eight
  // are worth having, as long as the sample is still a small part of the table.
  const double ample = (300 * k + 8 * static_cast<double>(Frame::size(shape))) * sparseness;
  return std::max(least, std::min(ample, static_cast<double>(summary.usable_rows) / kGrowth));
}

/// The multiply-adds of one model in a pass over one row in `stride`, with the host's share.
double work(const Summary& summary, Shape shape, int64_t stride) {
  const double d = shape.columns;
  const double rows = static_cast<double>(summary.usable_rows) / static_cast<double>(stride);
  if (is_diagonal(shape.structure)) return shape.components * (rows * (3 * d + 50) + 300 * d + 2e4);
  return shape.components * (rows * (d * d + 50) + 2e4) + shape.covariance_count() * 10 * d * d * d;
}

void plan_moves(Plan::Stage& stage, bool first, int components, int most_at_once) {
  const int most = std::min({4 * (components - 1), kMostMoves / (first ? 1 : 2), most_at_once});
  stage.moves =
      std::min(most, clamped(stage.passes / kPassesOfStart / kGenerations, 2, kMostMoves));
  stage.regrown = std::min(stage.moves / 2, 2 * components / 5);
  // Optima that are nearly as good as each other cannot be told apart on a sample.
  const int patience = stage.stride > 1 ? std::min(components - 1, 4) : std::min(2 * components, 8);
  stage.patience = first ? patience : 1;
}

}  // namespace

Plan::Plan(const Summary& summary, const FitOptions& options, bool labelled)
    : most_at_once(clamped(kMostBytes / Climb::bytes(options.shape(summary)), 1, kMostAtOnce)),
      reserves(std::min(kMostReserves, most_at_once)) {
  const int k = options.components;
  const Shape shape = options.shape(summary);
  if (options.starts == 1 || (options.start && options.start->has_means) ||
      (options.starts == 0 && k == 1)) {
    stages.push_back({.stride = 1, .passes = HUGE_VAL});
    return;
  }
  const double budget =
      std::max(kFreeWork * std::clamp(k / 8.0, 1.0, 4.0), kFullPasses * work(summary, shape, 1));
  auto stride =
      static_cast<int64_t>(static_cast<double>(summary.usable_rows) / sample_size(summary, shape));
  while (stages.empty() || stages.back().stride > 1) {
    const bool first = stages.empty();
    if (stride < (first ? kLeastStride : kLeastLaterStride) || labelled) stride = 1;
    Stage& stage = stages.emplace_back(Stage{stride, budget / work(summary, shape, stride)});
    stage.entrants = clamped(stage.passes / kPassesOfEntrant, 1, std::min(kMostEntrants, reserves));
    // Two components have few arrangements, and the first sample shows them.
    const bool cheap =
        k > 2 && work(summary, shape, stride) * kMostMoves * kPassesOfStart < kFreeWork;
    if (k > 1 && !options.start && (first || cheap)) plan_moves(stage, first, k, most_at_once);
    stride /= kGrowth;
  }
  // A third of the budget goes to the starts, and the rest to moves.
  const int usual = clamped(stages.front().passes / kPassesOfStart / 3, 4, k == 2 ? 16 : 32);
  starts = options.starts > 0 ? options.starts : usual;
}

}  // namespace gpuem
