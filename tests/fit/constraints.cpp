// Fits with parts of the start held fixed, and with known labels for some rows.
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <string_view>

#include "checks.hpp"
#include "statistics/scratch.hpp"
#include "support/oracle.hpp"

using namespace test;

namespace {

constexpr Recipe kOverlap{.rows = 300, .columns = 3, .components = 3, .missing = 0.2};

int32_t each_type() {
  return GENERATE(as<int32_t>{}, GPUEM_FULL, GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL);
}

bool same_bits(const Vector& a, const Vector& b) {
  const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return std::ranges::equal(a, b, {}, bits, bits);
}

bool holds(unsigned fixed, unsigned part) { return (fixed & part) != 0; }

void check_fixed(const Mixture& fitted, const Mixture& start, unsigned fixed) {
  CHECK(same_bits(fitted.weights, start.weights) == holds(fixed, GPUEM_FIX_WEIGHTS));
  CHECK(same_bits(fitted.means.values, start.means.values) == holds(fixed, GPUEM_FIX_MEANS));
  CHECK(same_bits(fitted.covariances.values, start.covariances.values) ==
        holds(fixed, GPUEM_FIX_COVARIANCES));
}

void check_refused(gpuem_status status, std::string_view cause, const std::function<void()>& call) {
  const Failure failure = outcome(call);
  CAPTURE(cause, failure.what());
  CHECK(failure.status == status);
  CHECK(std::string_view(failure.what()).find(cause) != std::string_view::npos);
}

/// The first `each` rows of the components below `labelled` keep their labels.
Labels few_labels(const Problem& problem, int64_t labelled, int64_t each) {
  Labels labels = problem.labels;
  std::vector<int64_t> seen(problem.truth.components());
  for (int64_t& label : labels) {
    if (label >= labelled || ++seen[label] > each) label = -1;
  }
  return labels;
}

/// The log-likelihood and the next mixture, with each labelled row held to its component.
Reference labelled_oracle(const Problem& problem, const Labels& labels) {
  const Reference free = oracle(problem.table, problem.truth);
  Matrix shares = free.responsibilities;
  double loglik = free.loglik;
  for (int64_t i = 0; i < shares.rows; ++i) {
    const bool empty = std::ranges::all_of(problem.table.select({i}).values,
                                           [](double value) { return std::isnan(value); });
    if (labels[i] < 0 || empty) continue;
    loglik += std::log(shares(i, labels[i]));
    for (int64_t k = 0; k < shares.columns; ++k) shares(i, k) = k == labels[i] ? 1 : 0;
  }
  return {.loglik = loglik, .next = oracle(problem.table, problem.truth, {}, &shares).next};
}

}  // namespace

BACKEND_TEST_CASE("Fixed parts keep their bits, and the rest reaches its optimum", "[fit]") {
  const int32_t type = each_type();
  const Problem problem = generate(kOverlap, type);
  const Data data(problem.table, device);
  Mixture start = problem.truth;
  start.weights = {0.1, 0.2, 0.7};
  start.means(0, 0) = -0.0;
  const int64_t all = fit_from(data, start, of_type(type)).report.parameters;
  for (int32_t fixed = 1; fixed < 8; ++fixed) {
    CAPTURE(type, fixed);
    const auto fit_with = [&](FitOptions options) {
      options.fixed = fixed;
      const Fit result = fit_from(data, start, of_type(type, options));
      check_fixed(result.model.mixture(), start, fixed);
      return result;
    };
    const Fit result = fit_with({});
    check_sound(result);
    check_usable(data, result);
    CHECK(std::abs(fit_with(plain_em({}, 200)).report.loglik - result.report.loglik) < 0.01);
    CHECK(result.report.parameters == (holds(fixed, GPUEM_FIX_WEIGHTS) ? 0 : 2) +
                                          (holds(fixed, GPUEM_FIX_MEANS) ? 0 : 9) +
                                          (holds(fixed, GPUEM_FIX_COVARIANCES) ? 0 : all - 11));
    FitOptions ridged;
    ridged.ridge = 0.1;
    check_sound(fit_with(ridged));
  }
}

BACKEND_TEST_CASE("Fixed parts last through starts, samples and floors", "[fit]") {
  const int32_t type = each_type();
  CAPTURE(type);
  Problem problem = generate({.rows = 8000, .columns = 2, .components = 2, .separation = 6}, type);
  Mixture& truth = problem.truth;
  // The second column is constant, and its variance is below the floor.
  for (int64_t i = 0; i < problem.table.rows; ++i) problem.table(i, 1) = 1e6;
  truth.means(0, 1) = truth.means(1, 1) = 1e6;
  const Data data(problem.table, device);
  const gpuem_array weights = describe(truth.weights);
  const gpuem_array covariances = describe_covariances(truth, type);
  FitOptions options = of_type(type);
  options.fixed = GPUEM_FIX_WEIGHTS + GPUEM_FIX_COVARIANCES;
  options.start_weights = &weights;
  options.start_covariances = &covariances;
  const Fit result = fit(data, 2, options);
  check_sound(result);
  CHECK(result.report.starts > 1);
  check_fixed(result.model.mixture(), truth, options.fixed);
  CHECK(result.report.loglik > fit_from(data, truth, options).report.loglik - 0.01);
}

BACKEND_TEST_CASE("A component without rows is named although its weight is fixed", "[fit]") {
  Mixture start(2, 2);
  start.means(1, 0) = 1000;
  FitOptions options;
  options.fixed = GPUEM_FIX_WEIGHTS;
  const Fit result = fit_from(Data(normal_table(100, 2, 1), device), start, options);
  CHECK(flags_of(result.model, GPUEM_FLAG_STARVED).at(0).component == 1);
}

BACKEND_TEST_CASE("A labelled row counts only in its own component", "[fit]") {
  const int32_t type = each_type();
  CAPTURE(type);
  const Problem problem = generate(kOverlap, type);
  const Labels labels = few_labels(problem, 2, 30);
  const gpuem_array known = describe(labels);
  FitOptions options = of_type(type, plain_em({}, 1));
  options.labels = &known;
  const Fit result = fit_from(Data(problem.table, device), problem.truth, options);
  const Reference expected = labelled_oracle(problem, labels);
  CHECK(difference(result.trace.at(0), expected.loglik) < 1e-10);
  CHECK(difference(result.model.mixture(), constrained(expected.next, type)) < 1e-10);
}

BACKEND_TEST_CASE("Component k is label k, and the others are still found", "[fit]") {
  const int32_t type = each_type();
  const auto [labelled, each] = GENERATE(table<int64_t, int64_t>({{5, 1}, {2, 3}, {5, 1000}}));
  const int32_t starts = labelled == 5 ? GENERATE(0, 1) : 0;
  CAPTURE(type, labelled, each, starts);
  const Problem problem = generate(
      {.rows = 400, .columns = 4, .components = 5, .missing = 0.05, .separation = 10}, type);
  const Data data(problem.table, device);
  const Labels labels = few_labels(problem, labelled, each);
  const gpuem_array known = describe(labels);
  FitOptions options = of_type(type);
  options.labels = &known;
  options.starts = starts;
  const Fit result = fit(data, 5, options);
  const Fit expected = fit_from(data, problem.truth, options);
  check_sound(result);
  CHECK(std::abs(result.report.loglik - expected.report.loglik) < 0.01);
  const Labels first = {0, labelled - 1};
  CHECK(difference(result.model.mixture().means.select(first),
                   expected.model.mixture().means.select(first)) < 0.01);
}

BACKEND_TEST_CASE("Labels count from the index base, and NaN is unknown", "[fit]") {
  const Problem problem = generate(kOverlap);
  const Data data(problem.table, device);
  const auto fit_with = [&](const gpuem_array& labels, int32_t base) {
    FitOptions options;
    options.labels = &labels;
    Call call;
    call.index_base = base;
    return fit(data, 3, options, call).model.mixture();
  };
  const Labels labels = few_labels(problem, 3, 5);
  Vector from_one(labels.begin(), labels.end());
  for (size_t i = 0; i < labels.size(); ++i) from_one[i] += labels[i] < 0 && i % 2 == 0 ? NAN : 1;
  CHECK(fit_with(describe(from_one), 1) == fit_with(describe(labels), 0));
  CHECK(fit_with(describe(Vector(300, NAN)), 0) == fit(data, 3).model.mixture());
}

BACKEND_TEST_CASE("Illegal types, fixed parts and labels are refused", "[fit]") {
  const Problem problem = generate(kOverlap);
  const Data data(problem.table, device);
  FitOptions options;
  const auto run = [&] { fit(data, 3, options); };
  options.covariance = 4;
  check_refused(GPUEM_INVALID_ARGUMENT, "covariance type 4", run);
  options = of_type(GPUEM_TIED, starting_at(problem.truth));
  check_refused(GPUEM_SHAPE_MISMATCH, "must have shape 1 x 3 x 3", run);

  options = {};
  options.fixed = 8;
  check_refused(GPUEM_INVALID_ARGUMENT, "fixed is 8", run);
  options.fixed = GPUEM_FIX_MEANS;
  check_refused(GPUEM_INVALID_ARGUMENT, "the means are to stay fixed", run);

  options = {};
  Vector labels(300, -1);
  gpuem_array known = describe(labels);
  options.labels = &known;
  for (const double label : {3.0, 0.5, 1e300, HUGE_VAL}) {
    labels[217] = label;
    check_refused(GPUEM_INVALID_ARGUMENT, "the label of row 217 is", run);
  }
  labels[217] = 2;
  options.start = problem.truth;
  options.start->weights = {0.5, 0.5, 0};
  check_refused(GPUEM_INVALID_WEIGHTS, "component 2 is 0, but row 217", run);
  known.shape[0] = 299;
  check_refused(GPUEM_SHAPE_MISMATCH, "labels", run);
}
