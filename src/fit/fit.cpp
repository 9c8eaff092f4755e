#include "fit/fit.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "error.hpp"

namespace gpuem {
namespace {

double spread(const ColumnSummary& column) { return column.squares > 0 ? column.variance() : 1; }

void check_enough(const Summary& summary, int components) {
  if (summary.usable_rows < components) {
    fail(Failure::kNotEnoughData, "K is ", components, ", but only ", summary.usable_rows,
         " rows have both an observed value and a positive weight");
  }
  for (int j = 0; j < summary.dimension(); ++j) {
    if (summary.columns[j].weight == 0) {
      fail(Failure::kNotEnoughData, "column ", Index{j}, " is never observed");
    }
  }
}

Mixture first_mixture(const Rows& rows, const FitOptions& options, Context& context) {
  const Summary& summary = rows.summary();
  const int d = summary.dimension();
  const int count = options.components;
  const GivenStart given = options.start.value_or(GivenStart{Mixture(count, d)});
  Mixture mixture = given.mixture;
  std::vector<double> means(d);
  std::vector<double> scales(d);
  for (int j = 0; j < d; ++j) {
    means[j] = summary.columns[j].mean;
    scales[j] = 1 / std::sqrt(spread(summary.columns[j]));
  }
  if (!given.has_means) {
    rows.draw_centres({summary.rows}, {0, 1, count, d, options.seed, means.data(), scales.data()},
                      mixture.means.data(), context);
  }
  for (int k = 0; k < count; ++k) {
    if (!given.has_weights) mixture.weights[k] = 1.0 / count;
    for (int64_t j = 0; j < d; ++j) {
      if (std::isnan(mixture.mean(k)[j])) mixture.mean(k)[j] = means[j];
      if (!given.has_covariances) mixture.covariance(k)[j * d + j] = spread(summary.columns[j]);
    }
  }
  return mixture;
}

}  // namespace

std::vector<Flag> make_usable(Mixture& mixture, const Rows& rows, Context& /*context*/) {
  const int d = mixture.columns;
  const double floor = rows.precision() == Type::kF32 ? 1e-5 : 1e-9;
  std::vector<Flag> flags;
  for (int k = 0; k < mixture.components; ++k) {
    auto covariance = Eigen::MatrixXd::Map(mixture.covariance(k), d, d);
    Eigen::MatrixXd shrunk = covariance;
    shrunk.diagonal() *= 1 - floor;
    if (shrunk.llt().info() == Eigen::Success) continue;
    for (int j = 0; j < d; ++j) covariance(j, j) += 2 * floor * spread(rows.summary().columns[j]);
    flags.push_back({Flag::Kind::kCollapsed, message("component ", Index{k}, " collapsed"), k});
  }
  return flags;
}

Fit fit(const Rows& rows, const FitOptions& options, Context& context) {
  check_enough(rows.summary(), options.components);
  Mixture current = first_mixture(rows, options, context);
  Mixture next = current;
  const int d = current.columns;
  const auto engine = rows.engine({.shape = {1, current.components, d}}, context);
  std::vector<double> trace;
  std::vector<Flag> flags;
  Stop stop = Stop::kConverged;
  for (;;) {
    const Statistics statistics = engine->run(current);
    const double gain = trace.empty() ? HUGE_VAL : statistics.loglik(0) - trace.back();
    trace.push_back(statistics.loglik(0));
    if (options.tolerance > 0 && gain < 1e-3 * options.tolerance) break;
    if (std::ssize(trace) > options.max_iterations) stop = Stop::kIterationLimit;
    if (options.progress && options.progress(std::ssize(trace), trace.back()))
      stop = Stop::kCancelled;
    if (stop != Stop::kConverged) break;
    maximise(statistics, 0, current, next, context.team);
    for (int k = 0; k < next.components; ++k) {
      Eigen::MatrixXd::Map(next.covariance(k), d, d).diagonal().array() += options.ridge;
    }
    flags = make_usable(next, rows, context);
    std::swap(current, next);
  }
  if (stop != Stop::kConverged)
    flags.push_back({Flag::Kind::kNotConverged, "the fit did not converge"});
  return {
      {std::move(current), std::move(flags)}, trace.back(), std::ssize(trace) - 1, stop, 1, trace};
}

}  // namespace gpuem
