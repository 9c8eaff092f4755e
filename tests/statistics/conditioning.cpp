// Regressions of some columns on the others.
#include <algorithm>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numeric>

#include "scratch.hpp"
#include "structures.hpp"
#include "support/backends.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

Regression condition(const Model& model, const Labels& known, Call call = Call()) {
  const int64_t k = model.info().components;
  const int64_t p = std::ssize(known);
  const int64_t m = model.info().columns - p;
  Regression result{Matrix(k, m * p, NAN), Mixture(k, m)};
  const gpuem_array columns = describe(known);
  const gpuem_array slopes =
      gpuem_matrices(result.slopes.values.data(), GPUEM_F64, GPUEM_HOST, k, m, p);
  const MixtureArrays residual = describe(result.residual);
  call.check(gpuem_condition(model.get(), &columns, &slopes, &residual.means, &residual.covariances,
                             &call));
  return result;
}

Labels some_columns(int64_t count, int64_t columns) {
  Labels known(columns);
  std::iota(known.begin(), known.end(), 0);
  std::ranges::shuffle(known, std::mt19937(count));
  known.resize(count);
  return known;
}

}  // namespace

TEST_CASE("Conditioning matches the textbook for each covariance type", "[conditioning]") {
  for (const int32_t structure : kStructures) {
    for (const auto& [d, p] : {std::pair(2, 1), {7, 1}, {7, 3}, {70, 35}, {122, 121}}) {
      CAPTURE(structure, d, p);
      const Model model = random_model(3, d, structure);
      const Labels known = some_columns(p, d);
      const Regression actual = condition(model, known);
      const Regression expected = oracle_regression(model.mixture(), known);
      CHECK(difference(actual.slopes, expected.slopes) <= 1e-12);
      CHECK(difference(actual.residual, expected.residual) <= 1e-12);
      CHECK(Model(actual.residual).mixture() == actual.residual);  // exactly symmetric

      Mixture own(3, d - p);
      const gpuem_array columns = describe(known);
      const gpuem_array compact = describe_covariances(own, structure);
      REQUIRE(gpuem_condition(model.get(), &columns, nullptr, nullptr, &compact, nullptr) ==
              GPUEM_OK);
      CHECK(structured(own, structure).mixture().covariances == actual.residual.covariances);
    }
  }
}

BACKEND_TEST_CASE("A regression predicts what imputation fills in", "[conditioning]") {
  const Model model = random_model(1, 3, GPUEM_FULL);
  Call from_one;
  from_one.index_base = 1;
  const Regression line = condition(model, {3, 1}, from_one);
  const double predicted =
      line.residual.means(0, 0) + line.slopes(0, 0) * 5 - line.slopes(0, 1) * 2;
  CHECK(difference(impute(Data({{-2, NAN, 5}}, device), model)(0, 1), predicted) <= 1e-12);
}

TEST_CASE("Conditioning gives the same bits on any number of threads", "[conditioning][threads]") {
  const Model model = random_model(40, 50, GPUEM_FULL);
  const Regression alone = condition(model, some_columns(45, 50), Call(1));
  const Regression shared = condition(model, some_columns(45, 50), Call(8));
  CHECK(alone.slopes == shared.slopes);
  CHECK(alone.residual == shared.residual);
}

TEST_CASE("Conditioning refuses bad columns and shapes, and writes nothing", "[conditioning]") {
  const Model model = random_model(2, 4, GPUEM_FULL);
  const Mixture out(2, 2);
  const MixtureArrays arrays = describe(out);
  const auto check = [&](const Vector& known, const gpuem_array& covariances, gpuem_status status,
                         const char* words) {
    Call call;
    const gpuem_array columns = describe(known);
    CHECK(gpuem_condition(model.get(), &columns, nullptr, &arrays.means, &covariances, &call) ==
          status);
    CHECK_THAT(call.message, Catch::Matchers::ContainsSubstring(words));
    CHECK(out == Mixture(2, 2));
  };
  check({}, arrays.covariances, GPUEM_INVALID_ARGUMENT, "at least one must be known");
  check({0, 1, 2, 3}, arrays.covariances, GPUEM_INVALID_ARGUMENT, "at least one not");
  check({2, 2}, arrays.covariances, GPUEM_INVALID_ARGUMENT, "column 2 is listed twice");
  for (const double column : Vector{-1, 4, 0.5, NAN}) {
    check({0, column}, arrays.covariances, GPUEM_INVALID_ARGUMENT, "from 0 to 3");
  }
  check({0}, arrays.covariances, GPUEM_SHAPE_MISMATCH, "intercepts");
  check({0, 1}, describe_covariances(out, GPUEM_DIAGONAL), GPUEM_SHAPE_MISMATCH, "covariance type");
  CHECK(gpuem_condition(model.get(), nullptr, nullptr, nullptr, nullptr, nullptr) ==
        GPUEM_NULL_POINTER);
}

}  // namespace test
