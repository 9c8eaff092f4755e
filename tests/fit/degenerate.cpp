// Inputs that have no ordinary optimum. The model must be usable, and a flag must name the cause.
#include <algorithm>
#include <cmath>

#include "checks.hpp"

using namespace test;

namespace {

constexpr Recipe kPair{.rows = 500, .columns = 3, .components = 2, .separation = 6};

/// The table with one more column, made from each row's values.
template <class Make>
Matrix with_column(const Matrix& table, const Make& make) {
  Matrix wider(table.rows, table.columns + 1);
  for (int64_t i = 0; i < table.rows; ++i) {
    for (int64_t j = 0; j < table.columns; ++j) wider(i, j) = table(i, j);
    wider(i, table.columns) = make(i);
  }
  return wider;
}

/// Checks that the fit converged with the one flag, and returns it.
gpuem_flag only_flag(const Data& data, const Fit& result, int32_t kind) {
  check_usable(data, result);
  CHECK(result.report.stop == GPUEM_CONVERGED);
  const std::vector<gpuem_flag> flags = result.model.flags();
  for (const gpuem_flag& flag : flags) UNSCOPED_INFO(flag.message);
  REQUIRE(flags.size() == 1);
  CHECK(flags[0].kind == kind);
  return flags[0];
}

}  // namespace

BACKEND_TEST_CASE("A component that collapses on copies of a value is named", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const double value = GENERATE(4.0, 10.1);
  CAPTURE(precision, value);
  const Data data(stack(normal_table(100, 1, 1), Matrix(10, 1, value)), device, precision);
  const Fit result = fit(data, 2);
  const gpuem_flag flag = only_flag(data, result, GPUEM_FLAG_COLLAPSED);
  const Mixture mixture = result.model.mixture();
  CHECK(std::abs(mixture.means(flag.component, 0) - value) < 1e-5);
  CHECK(std::abs(mixture.covariance(1 - flag.component, 0, 0) - 1) < 0.4);
}

BACKEND_TEST_CASE("On rounded values a collapsed start never beats a sound one", "[fit]") {
  Matrix table = normal_table(60, 2, 2);
  for (double& value : table.values) value = std::round(2 * value);
  const Data data(table, device);
  int collapsed_alone = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    FitOptions options = seeded(seed);
    const Fit result = fit(data, 3, options);
    check_usable(data, result);
    // A single start is the first of the default ones.
    options.starts = 1;
    const Fit single = fit(data, 3, options);
    check_usable(data, single);
    if (single.model.flags().empty()) check_sound(result);
    collapsed_alone +=
        static_cast<int>(!single.model.flags().empty() && result.model.flags().empty());
  }
  CHECK(collapsed_alone > 0);
}

BACKEND_TEST_CASE("A redundant column is named, and leaves the clusters alone", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const Matrix table = generate(kPair).table;
  const Mixture expected = sorted(fit(Data(table, device), 2).model.mixture());
  const auto check = [&](Matrix wider, double missing, int32_t kind) {
    Random random(3);
    for (int64_t i = 0; i < wider.rows; ++i) {
      if (random.uniform() < missing) wider(i, 3) = NAN;
    }
    const Data data(wider, device, precision);
    const Fit result = fit(data, 2);
    const Mixture mixture = sorted(result.model.mixture());
    CHECK(difference(mixture.weights, expected.weights) < 1e-3);
    CHECK(difference(mixture.covariance(0, 0, 0), expected.covariance(0, 0, 0)) < 1e-2);
    return only_flag(data, result, kind);
  };
  const double missing = GENERATE(0.0, 0.3);
  CAPTURE(precision, missing);
  for (const double value : {0.0, 0.1, -3e7}) {
    CAPTURE(value);
    const Matrix wider = with_column(table, [&](int64_t) { return value; });
    CHECK(check(wider, missing, GPUEM_FLAG_CONSTANT_COLUMN).columns[0] == 3);
  }
  const Matrix equal = with_column(table, [&](int64_t i) { return table(i, 1); });
  const gpuem_flag flag = check(equal, missing, GPUEM_FLAG_COLLINEAR);
  CHECK(flag.columns[0] == 3);
  CHECK(flag.columns[1] == 1);
  check(with_column(table, [&](int64_t i) { return table(i, 0) + 2 * table(i, 2); }), missing,
        GPUEM_FLAG_COLLINEAR);
}

BACKEND_TEST_CASE("A cluster with fewer rows than columns is named", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  CAPTURE(precision);
  Matrix few = normal_table(5, 10, 4);
  for (double& value : few.values) value += 100;
  const Data data(stack(normal_table(300, 10, 5), few), device, precision);
  Mixture start(2, 10);
  for (int64_t j = 0; j < 10; ++j) start.means(1, j) = 100;
  CHECK(only_flag(data, fit(data, 2, starting_at(start)), GPUEM_FLAG_COLLAPSED).component == 1);
  const Fit result = fit(data, 2);
  const gpuem_flag flag = only_flag(data, result, GPUEM_FLAG_COLLAPSED);
  CHECK(result.model.mixture().means(flag.component, 0) > 99);
}

BACKEND_TEST_CASE("Tables with hardly any rows give usable models and few flags", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const auto [rows, columns, components] = GENERATE(
      table<int64_t, int64_t, int64_t>({{1, 1, 1}, {1, 3, 1}, {3, 2, 3}, {8, 60, 1}, {40, 2, 40}}));
  CAPTURE(precision, rows, columns, components);
  const Data data(normal_table(rows, columns, 6), device, precision);
  const Fit result = fit(data, components);
  check_usable(data, result);
  CHECK(result.report.stop == GPUEM_CONVERGED);
  CHECK(!result.model.flags().empty());
  CHECK(result.model.flags().size() <= 48);
}

BACKEND_TEST_CASE("A component that starts far from the data is named", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const Matrix table = normal_table(300, 2, 7);
  const Data data(table, device, precision);
  Mixture start(2, 2);
  start.means(1, 0) = 1000;
  const Fit result = fit(data, 2, starting_at(start));
  CHECK(only_flag(data, result, GPUEM_FLAG_STARVED).component == 1);
  CHECK(std::abs(result.report.loglik - fit(data, 1).report.loglik) < 0.01);

  Mixture alone(1, 2);
  alone.means = {{1000, -1000}};
  const Fit recovered = fit(data, 1, starting_at(alone));
  check_sound(recovered);
  CHECK(std::abs(recovered.report.loglik - result.report.loglik) < 0.01);
}

BACKEND_TEST_CASE("Two columns that are never observed together are named", "[fit]") {
  Matrix table = generate(kPair).table;
  for (int64_t i = 0; i < table.rows; ++i) table(i, 1 + i % 2) = NAN;
  const Data data(table, device);
  const gpuem_flag flag = only_flag(data, fit(data, 2), GPUEM_FLAG_UNIDENTIFIED);
  CHECK(flag.columns[0] == 1);
  CHECK(flag.columns[1] == 2);
}

BACKEND_TEST_CASE("An M-step regularises and names what degenerates", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const Data data(normal_table(50, 3, 8), device, precision);
  Labels labels(50, 0);
  labels[0] = labels[1] = 2;
  const Model next = mstep(data, Model(Mixture(3, 3)), describe(labels));
  CHECK_NOTHROW(Model(next.mixture()));
  REQUIRE(next.flags().size() == 2);
  CHECK(flags_of(next, GPUEM_FLAG_STARVED).at(0).component == 1);
  CHECK(flags_of(next, GPUEM_FLAG_COLLAPSED).at(0).component == 2);
}

BACKEND_TEST_CASE("A fixed number of plain steps is regularised too", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const Data data(stack(normal_table(100, 2, 1), Matrix(10, 2, 10)), device, precision);
  Mixture start(2, 2);
  start.means = {{0, 0}, {9, 9}};
  const Fit result = fit(data, 2, plain_em(start, 20));
  check_usable(data, result);
  CHECK(result.report.iterations == 20);
  CHECK(flags_of(result.model, GPUEM_FLAG_COLLAPSED).at(0).component == 1);
}

BACKEND_TEST_CASE("A wild value takes a component, and leaves the other alone", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const Data data(stack(normal_table(1000, 2, 9), {{1e9, 0}}), device, precision);
  const Fit result = fit(data, 2);
  const int32_t wild = only_flag(data, result, GPUEM_FLAG_COLLAPSED).component;
  CHECK(std::abs(result.model.mixture().covariance(1 - wild, 0, 0) - 1) < 0.15);
}

BACKEND_TEST_CASE("A ridge keeps a component from collapsing", "[fit]") {
  const Data data(stack(normal_table(100, 1, 1), Matrix(10, 1, 10)), device);
  FitOptions options;
  options.ridge = 0.01;
  const Fit result = fit(data, 2, options);
  check_sound(result);
  CHECK(difference(sorted(result.model.mixture()).covariance(1, 0, 0), 0.01) < 1e-9);
}
