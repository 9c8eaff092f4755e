// Standard errors and intervals.
#include <algorithm>
#include <cmath>

#include "calls.hpp"
#include "fit/checks.hpp"
#include "statistics/structures.hpp"

using namespace test;

namespace {

constexpr Recipe kClusters{
    .rows = 300, .columns = 2, .components = 2, .missing = 0.15, .separation = 6, .condition = 4};

/// The free parameters of full covariances.
Vector parameters(const Mixture& mixture) {
  Vector all(mixture.weights.begin() + 1, mixture.weights.end());
  all.insert(all.end(), mixture.means.values.begin(), mixture.means.values.end());
  for (int64_t k = 0; k < mixture.components(); ++k) {
    for (int64_t a = 0; a < mixture.columns(); ++a) {
      for (int64_t b = 0; b <= a; ++b) all.push_back(mixture.covariance(k, a, b));
    }
  }
  return all;
}

void check_within(const Vector& actual, const Vector& expected, double share) {
  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i, actual[i], expected[i]);
    CHECK(std::abs(actual[i] - expected[i]) <= share * expected[i]);
  }
}

Model fitted(const Data& data, const Problem& problem) {
  return fit(data, problem.truth.components(), starting_at(problem.truth)).model;
}

}  // namespace

BACKEND_TEST_CASE("95% intervals cover the truth 92 to 98% of the time", "[inference]") {
  double trials = 0;
  double by_percentiles = 0;
  double by_errors = 0;
  for (Recipe recipe = kClusters; recipe.seed <= 100; ++recipe.seed) {
    recipe.rows = 400;
    const Problem problem = generate(recipe);
    const Data data(problem.table, device);
    const Model model = fitted(data, problem);
    const Bootstrap bootstrap(data, model, 79, seeded(recipe.seed));
    const Vector truth = parameters(problem.truth);
    const Vector estimates = parameters(model.mixture());
    const Vector errors = parameters(bootstrap.errors());
    const Vector lower = parameters(bootstrap.quantile(0.025));
    const Vector upper = parameters(bootstrap.quantile(0.975));
    for (size_t i = 0; i < truth.size(); ++i) {
      ++trials;
      by_percentiles += lower[i] <= truth[i] && truth[i] <= upper[i] ? 1 : 0;
      by_errors += std::abs(estimates[i] - truth[i]) <= 1.96 * errors[i] ? 1 : 0;
    }
  }
  CAPTURE(by_percentiles / trials, by_errors / trials);
  CHECK(std::abs(by_percentiles / trials - 0.95) <= 0.03);
  CHECK(std::abs(by_errors / trials - 0.95) <= 0.03);
}

BACKEND_TEST_CASE("Standard errors for one component are the textbook's", "[inference]") {
  // The columns are independent, so each estimate rests on the rows that observe it.
  Matrix table = normal_table(2000, 2, 1);
  for (int64_t i = 0; i < 1000; ++i) table(i, 1) = NAN;
  const Data data(table, device, GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32));
  const Mixture errors = Bootstrap(data, fit(data, 1).model, 300).errors();
  Vector expected = {1. / 2000, 1. / 1000, 2. / 2000, 1. / 1000, 2. / 1000};
  for (double& variance : expected) variance = std::sqrt(variance);
  check_within(parameters(errors), expected, 0.15);
  CHECK(errors.weights[0] == 0);
  CHECK(errors.covariance(0, 0, 1) == errors.covariance(0, 1, 0));
}

BACKEND_TEST_CASE("Each covariance type has the textbook's standard errors", "[inference]") {
  // Two far clusters of 500 rows each, with unit variances.
  Matrix table = normal_table(1000, 2, 1);
  for (int64_t i = 0; i < 500; ++i) table(i, 0) += 20;
  const Data data(table, device);
  FitOptions options;
  options.covariance =
      GENERATE(as<int32_t>{}, GPUEM_FULL, GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL);
  CAPTURE(options.covariance);
  const bool pooled = options.covariance == GPUEM_TIED || options.covariance == GPUEM_SPHERICAL;
  const bool pairs = options.covariance == GPUEM_FULL || options.covariance == GPUEM_TIED;
  const double mean = 1. / 500;
  const double variance = pooled ? mean : 2 * mean;
  const double pair = pairs ? variance / 2 : 0;
  Vector expected = {0.25 / 1000, mean,     mean,     mean, mean,    variance,
                     pair,        variance, variance, pair, variance};
  for (double& square : expected) square = std::sqrt(square);
  const Bootstrap bootstrap(data, fit(data, 2, options).model, 300);
  CHECK(bootstrap.info().failures == 0);
  check_within(parameters(bootstrap.errors()), expected, 0.2);

  const Mixture compact(2, 2);
  const gpuem_array out = describe_covariances(compact, options.covariance);
  REQUIRE(gpuem_bootstrap_errors(bootstrap.get(), nullptr, nullptr, &out, nullptr) == GPUEM_OK);
  CHECK(compact.covariance(0, 0, 0) == bootstrap.errors().covariance(0, 0, 0));
}

BACKEND_TEST_CASE("Fixed parts have no error", "[inference]") {
  const Problem problem = generate(kClusters);
  const Data data(problem.table, device);
  FitOptions options = starting_at(problem.truth);
  options.fixed =
      GENERATE(as<int32_t>{}, GPUEM_FIX_WEIGHTS, GPUEM_FIX_MEANS, GPUEM_FIX_COVARIANCES);
  const Bootstrap bootstrap(data, fit(data, 2, options).model, 10, options);
  const Mixture errors = bootstrap.errors();
  CHECK(bootstrap.info().failures == 0);
  CHECK((errors.weights == Vector(2)) == (options.fixed == GPUEM_FIX_WEIGHTS));
  CHECK((errors.means == Matrix(2, 2)) == (options.fixed == GPUEM_FIX_MEANS));
  CHECK((errors.covariances == Matrix(2, 4)) == (options.fixed == GPUEM_FIX_COVARIANCES));
}

BACKEND_TEST_CASE("A component with a fixed weight can still starve", "[inference]") {
  // A replicate lacks the one far row 37% of the time.
  const Data data(stack(normal_table(50, 1, 1), {{50}}), device);
  Mixture mixture(2, 1);
  mixture.means(1, 0) = 50;
  FitOptions options;
  options.fixed = GPUEM_FIX_WEIGHTS + GPUEM_FIX_COVARIANCES;
  const int64_t failures = Bootstrap(data, Model(mixture), 200, options).info().failures;
  CHECK(failures > 50);
  CHECK(failures < 100);
}

BACKEND_TEST_CASE("Refits keep to known labels", "[inference]") {
  // Only the labels tell these two groups of 200 rows apart.
  const Data data(normal_table(400, 1, 1), device);
  Labels labels(400);
  std::fill_n(labels.begin(), 200, 1);
  const gpuem_array known = describe(labels);
  FitOptions options;
  options.labels = &known;
  const Bootstrap bootstrap(data, fit(data, 2, options).model, 300, options);
  const double mean = std::sqrt(1. / 200);
  check_within(parameters(bootstrap.errors()), {0.025, mean, mean, 0.1, 0.1}, 0.25);
}

BACKEND_TEST_CASE("Errors and quantiles are those of the replicates", "[inference]") {
  const Problem problem = generate(kClusters);
  const Data data(problem.table, device);
  const Bootstrap bootstrap(data, fitted(data, problem), 9);
  REQUIRE(bootstrap.info().replicates == 9);
  for (size_t i = 0; i < parameters(problem.truth).size(); ++i) {
    Vector values(9);
    for (int64_t b = 0; b < 9; ++b) values[b] = parameters(bootstrap.replicate(b))[i];
    std::ranges::sort(values);
    double squares = 0;
    for (const double a : values) {
      for (const double b : values) squares += (a - b) * (a - b);
    }
    CHECK(difference(parameters(bootstrap.errors())[i], std::sqrt(squares / (2 * 9 * 8))) < 1e-12);
    CHECK(parameters(bootstrap.quantile(0))[i] == values.front());
    CHECK(parameters(bootstrap.quantile(1))[i] == values.back());
    CHECK(difference(parameters(bootstrap.quantile(0.25))[i], (values[1] + values[2]) / 2) < 1e-12);
  }
}

BACKEND_TEST_CASE("A replicate depends on its seed and number alone", "[inference]") {
  Recipe recipe = kClusters;
  recipe.rows = 100;
  const Problem problem = generate(recipe);
  const Data data(problem.table, device);
  const Model model = fitted(data, problem);
  // More than share a pass, so that later ones take the places of those that finish.
  const Bootstrap many(data, model, 1100, seeded(1), Call(1));
  const Bootstrap few(data, model, 3, seeded(1));
  CHECK(many.info().replicates + many.info().failures == 1100);
  CHECK(Bootstrap(data, model, 1100, seeded(1), Call(4)).errors() == many.errors());
  CHECK(difference(few.replicate(2), many.replicate(2)) <= (device == GPUEM_CPU ? 0 : 1e-6));
  CHECK(difference(few.replicate(2), Bootstrap(data, model, 3, seeded(2)).replicate(2)) > 0.01);
  Vector weights;
  for (int64_t b = 0; b < many.info().replicates; ++b)
    weights.push_back(many.replicate(b).weights[0]);
  std::ranges::sort(weights);
  CHECK(std::ranges::adjacent_find(weights) == weights.end());
}

BACKEND_TEST_CASE("Standard errors follow the units of the columns", "[inference]") {
  Problem problem = generate(kClusters);
  const auto errors = [&] {
    const Data data(problem.table, device);
    return Bootstrap(data, Model(sorted(fit(data, 2, seeded(0, 1e-6)).model.mixture())), 20)
        .errors();
  };
  Mixture expected = errors();
  const double scales[] = {1e-100, 1e100};
  for (int64_t a = 0; a < 2; ++a) {
    for (int64_t i = 0; i < problem.table.rows; ++i) problem.table(i, a) *= scales[a];
    for (int64_t k = 0; k < 2; ++k) {
      expected.means(k, a) *= scales[a];
      for (int64_t b = 0; b < 2; ++b) expected.covariance(k, a, b) *= scales[a] * scales[b];
    }
  }
  check_within(parameters(errors()), parameters(expected), 0.01);
}

BACKEND_TEST_CASE("The bootstrap counts rows by weight, and empty ones not at all", "[inference]") {
  const Matrix table = normal_table(101, 2, 1);
  const auto errors = [&](const Matrix& rows, const Vector& weights) {
    const Data data(rows, device, GPUEM_F64, weights);
    return parameters(Bootstrap(data, fit(data, 1).model, 1000).errors());
  };
  check_within(errors(stack(table, Matrix(690, 2, NAN)), {}), errors(table, {}), 1e-6);
  const Vector doubled = errors(stack(table, table), {});
  check_within(errors(table, Vector(table.rows, 2)), doubled, 0.1);
  Vector heavy = errors(table, Vector(table.rows, 200));
  for (double& error : heavy) error *= 10;
  check_within(heavy, doubled, 0.1);
}

BACKEND_TEST_CASE("Columns never observed together have no finite standard error", "[inference]") {
  Matrix table = normal_table(200, 3, 1);
  for (int64_t i = 0; i < table.rows; ++i) table(i, 1 + i % 2) = NAN;
  const Data data(table, device);
  const Bootstrap bootstrap(data, fit(data, 1).model, 30);
  const Mixture errors = bootstrap.errors();
  CHECK(bootstrap.info().failures == 0);
  CHECK(errors.covariance(0, 1, 2) == HUGE_VAL);
  CHECK(errors.covariance(0, 2, 1) == HUGE_VAL);
  CHECK(std::ranges::count_if(errors.covariances.values, [](double e) { return e < 0.3; }) == 7);
  CHECK(bootstrap.quantile(0.025).covariance(0, 1, 2) == -HUGE_VAL);
  CHECK(bootstrap.quantile(0.975).covariance(0, 1, 2) == HUGE_VAL);

  // There is no doubt about a covariance that is not estimated.
  const Mixture unit(1, 3);
  CHECK(Bootstrap(data, structured(unit, GPUEM_DIAGONAL), 5).errors().covariance(0, 1, 2) == 0);
  FitOptions fixed;
  fixed.fixed = GPUEM_FIX_COVARIANCES;
  CHECK(Bootstrap(data, Model(unit), 5, fixed).errors().covariance(0, 1, 2) == 0);
}

BACKEND_TEST_CASE("Replicates that fail are counted and left out", "[inference]") {
  // A far cluster of three rows, of which a replicate has fewer than two 31% of the time.
  const Data data(stack(normal_table(100, 1, 1), {{50}, {51}, {53}}), device);
  const Model model(sorted(fit(data, 2).model.mixture()));
  const Bootstrap bootstrap(data, model, 200);
  CHECK(bootstrap.info().replicates + bootstrap.info().failures == 200);
  CHECK(bootstrap.info().failures > 40);
  CHECK(bootstrap.info().failures < 80);
  CHECK(bootstrap.quantile(0).covariance(1, 0, 0) > 0.05);
  CHECK(bootstrap.quantile(0).means(1, 0) > 50);
}

BACKEND_TEST_CASE("Too few successes are an error that gives the causes", "[inference]") {
  const Data data(stack(normal_table(100, 1, 1), Matrix(20, 1, 30)), device);
  check_refused(GPUEM_NOT_ENOUGH_DATA, "10 had a collapsed component",
                [&] { return Bootstrap(data, fit(data, 2).model, 10); });
  FitOptions hasty;
  hasty.max_iterations = 0;
  check_refused(GPUEM_NOT_ENOUGH_DATA, "10 did not converge",
                [&] { return Bootstrap(data, fit(data, 1).model, 10, hasty); });
}

BACKEND_TEST_CASE("Cancelling keeps the replicates before the first unfinished", "[inference]") {
  const Problem problem = generate(kClusters);
  const Data data(problem.table, device);
  const Model model = fitted(data, problem);
  int64_t passes = 1;
  const Bootstrap none(data, model, 40, cancelling_after(passes));
  CHECK(none.info().cancelled == 1);
  CHECK(none.info().replicates + none.info().failures == 0);
  check_refused(GPUEM_NOT_ENOUGH_DATA, "cancelled", [&] { return none.errors(); });

  const Bootstrap whole(data, model, 40);
  CHECK(whole.info().cancelled == 0);
  for (int64_t kept = 0; kept < 40;) {
    ++passes;
    const Bootstrap part(data, model, 40, cancelling_after(passes));
    REQUIRE(part.info().cancelled == 1);
    kept = part.info().replicates;
    if (kept > 0) CHECK(part.replicate(kept - 1) == whole.replicate(kept - 1));
  }
}

TEST_CASE("The bootstrap refuses bad arguments", "[inference]") {
  Matrix table = normal_table(20, 2, 1);
  const Data data(table, GPUEM_CPU);
  const Model model = fit(data, 1).model;
  const auto create = [&](int64_t count) { return [&, count] { Bootstrap(data, model, count); }; };
  check_refused(GPUEM_INVALID_ARGUMENT, "replicates is 1", create(1));
  check_refused(GPUEM_LIMIT_EXCEEDED, "replicates", create(INT64_MAX));
  check_refused(GPUEM_INVALID_ARGUMENT, "tolerance is 0",
                [&] { return Bootstrap(data, model, 5, seeded(0, 0)); });
  check_refused(GPUEM_SHAPE_MISMATCH, "the model has 3",
                [&] { return Bootstrap(data, Model(Mixture(1, 3)), 5); });
  for (int64_t i = 0; i < table.rows; ++i) table(i, 1) = NAN;
  check_refused(GPUEM_NOT_ENOUGH_DATA, "column 1 is never observed",
                [&] { return Bootstrap(Data(table, GPUEM_CPU), model, 5); });
  CHECK(gpuem_bootstrap_create(data.get(), model.get(), 5, nullptr, nullptr, nullptr) ==
        GPUEM_NULL_POINTER);
  CHECK(gpuem_bootstrap_errors(nullptr, nullptr, nullptr, nullptr, nullptr) == GPUEM_NULL_POINTER);

  const Bootstrap bootstrap(data, model, 5);
  for (const double probability : Vector{-0.1, 1.1, NAN}) {
    check_refused(GPUEM_INVALID_ARGUMENT, "probability",
                  [&] { return bootstrap.quantile(probability); });
  }
  for (const int64_t number : {-1, 5}) {
    check_refused(GPUEM_INVALID_ARGUMENT, "no replicate",
                  [&] { return bootstrap.replicate(number); });
  }
  const gpuem_array wrong = describe(table);
  CHECK(gpuem_bootstrap_errors(bootstrap.get(), nullptr, &wrong, nullptr, nullptr) ==
        GPUEM_SHAPE_MISMATCH);
  gpuem_bootstrap_info unready{};
  CHECK(gpuem_bootstrap_describe(bootstrap.get(), &unready, nullptr) == GPUEM_INVALID_ARGUMENT);
}
