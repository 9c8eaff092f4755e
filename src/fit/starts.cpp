#include "fit/starts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

using Form = WarmUp::Form;

/// No one kind of start suits all data, so they take turns.
struct Style {
  bool spread_out;  // k-means++, which finds small clusters but also outliers; or else any rows
  double variance;  // of every component, over that of the column
  WarmUp warm_up;
};

// A variance so small that each row goes almost wholly to its nearest centre.
constexpr double kHard = 0.02;

constexpr std::array<Style, 8> kStyles = {{
    {true, kHard, {Form::kMeans, 4}},
    {true, 0.5, {Form::kTied, 5}},
    {true, 0.5, {Form::kDiagonal, 5}},
    {false, 1, {}},
    {true, 0.2, {}},
    {false, 0.5, {Form::kDiagonal, 5}},
    {false, 0.5, {Form::kTied, 5}},
    {false, kHard, {Form::kMeans, 4}},
}};

const Style& style_of(int number) { return kStyles[number % kStyles.size()]; }

void set_variances(Mixture& mixture, double share, const Floors& floors) {
  for (int k = 0; k < mixture.covariance_count(); ++k) {
    covariance_of(mixture, k).setZero();
    auto variances = variances_of(mixture, k);
    for (int j = 0; j < mixture.columns; ++j) variances[j] = share * floors.spread(j);
  }
}

/// How many of the starts before this one draw their centres in this way.
int drawn_before(int number, bool spread_out) {
  const auto turns = std::div(number, static_cast<int>(kStyles.size()));
  const auto among_first = [&](std::size_t styles) {
    return std::ranges::count(std::span(kStyles).first(styles), spread_out, &Style::spread_out);
  };
  return static_cast<int>(turns.quot * among_first(kStyles.size()) + among_first(turns.rem));
}

/// The rows that may become centres: all, or as many as take a few tens of megabytes to unpack.
Selection candidates(const Summary& summary, const FitOptions& options) {
  constexpr int64_t kValues = int64_t{1} << 22;
  constexpr int64_t kRowsOfComponent = 32;
  const int64_t enough =
      std::max(kValues / (summary.dimension() + 8), kRowsOfComponent * options.components);
  const int64_t stride = std::max<int64_t>(1, summary.usable_rows / enough);
  return {summary.rows / stride, stride, options.seed};
}

/// K rows for each of those starts that draw in this way, with the column's mean in each gap.
Buffer<double> draw_centres(const Rows& rows, int first, int count, bool spread_out,
                            const Setting& setting) {
  constexpr int kOtherStreams = 1 << 23;
  const Summary& summary = setting.rows.summary();
  const int d = summary.dimension();
  std::vector<double> means(d);
  std::vector<double> scales(d);
  for (int j = 0; j < d; ++j) {
    means[j] = summary.columns[j].mean;
    scales[j] = spread_out ? 1 / std::sqrt(setting.floors.spread(j)) : 0;
  }
  const int before = drawn_before(first, spread_out);
  const Seeding seeding{.first_start = before + (spread_out ? 0 : kOtherStreams),
                        .starts = drawn_before(first + count, spread_out) - before,
                        .components = setting.options.components,
                        .columns = d,
                        .seed = setting.options.seed,
                        .means = means.data(),
                        .scales = scales.data()};
  Buffer<double> centres(int64_t{seeding.starts} * seeding.components * d);
  if (centres.empty()) return centres;
  rows.draw_centres(candidates(rows.summary(), setting.options), seeding, centres.data(),
                    setting.context);
  for (int64_t i = 0; i < std::ssize(centres); ++i) {
    if (std::isnan(centres[i])) centres[i] = means[i % d];
  }
  return centres;
}

/// A start with all but its means, unless those are given too.
Start outline(const Style& style, const Setting& setting) {
  const FitOptions& options = setting.options;
  GivenStart given =
      options.start ? *options.start
                    : GivenStart{Mixture(options.components, setting.rows.summary().dimension(),
                                         options.structure)};
  Start start{std::move(given.mixture)};
  if (!given.has_weights) std::ranges::fill(start.mixture.weights, 1.0 / options.components);
  if (!given.has_covariances) {
    set_variances(start.mixture, style.variance, setting.floors);
    add_ridge(start.mixture, options.ridge);
  }
  if (!options.start && options.components > 1) start.warm_up = style.warm_up;
  return start;
}

}  // namespace

Start given_start(const Setting& setting) {
  return outline({.variance = 1.0 / setting.options.components}, setting);
}

std::vector<Start> draw_starts(const Rows& rows, int first, int count, const Setting& setting) {
  const FitOptions& options = setting.options;
  std::vector<Start> starts;
  if (options.start && options.start->has_means) {
    starts.push_back(given_start(setting));
    return starts;
  }
  if (options.components == 1 && first + count == 1) {
    Buffer<double>& means = starts.emplace_back(outline({.variance = 1}, setting)).mixture.means;
    std::ranges::transform(rows.summary().columns, means.begin(), &ColumnSummary::mean);
    return starts;
  }
  const Buffer<double> spread = draw_centres(rows, first, count, true, setting);
  const Buffer<double> any = draw_centres(rows, first, count, false, setting);
  const double* next_spread = spread.data();
  const double* next_any = any.data();
  Mixture centres(options.components, rows.summary().dimension(), Structure::kDiagonal);
  for (int number = first; number < first + count; ++number) {
    const Style& style = style_of(number);
    const double*& next = style.spread_out ? next_spread : next_any;
    std::copy_n(next, centres.means.size(), centres.means.begin());
    next += centres.means.size();
    // Once each style has had its turn, the drawn centres have a say, or starts would repeat.
    setting.labelling.align(centres, setting.floors);
    setting.labelling.attract(centres, number < std::ssize(kStyles) ? 0 : 1);
    starts.emplace_back(outline(style, setting)).mixture.means = centres.means;
  }
  return starts;
}

void restrain(Mixture& mixture, const WarmUp& warm_up, const Floors& floors) {
  if (warm_up.form == Form::kMeans && warm_up.passes > 1) {
    std::ranges::fill(mixture.weights, 1.0 / mixture.components);
    return set_variances(mixture, kHard, floors);
  }
  // A share of the pooled covariance keeps alive a component that began on an outlier.
  const Eigen::MatrixXd pooled = pooled_covariance(mixture);
  for (int k = 0; k < mixture.covariance_count(); ++k) {
    auto covariance = covariance_of(mixture, k);
    if (warm_up.form == Form::kTied) {
      covariance = pooled;
    } else if (warm_up.form == Form::kMeans) {
      covariance = (covariance + pooled) / 2;
    } else {
      const Eigen::VectorXd variances = 0.9 * diagonal_of(covariance) + 0.1 * diagonal_of(pooled);
      covariance.setZero();
      diagonal_of(covariance) = variances;
    }
  }
}

}  // namespace gpuem
