// Conditional variances, and draws from the conditional distribution.
#include <algorithm>
#include <bit>
#include <cmath>

#include "structures.hpp"
#include "support/backends.hpp"
#include "support/oracle.hpp"
#include "support/precisions.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

struct Moments {
  Matrix means;
  Matrix variances;
};

Moments impute_moments(const Data& data, const Model& model) {
  const Matrix blank(data.info().rows, data.info().columns, NAN);
  Moments result{blank, blank};
  const gpuem_array means = describe(result.means);
  const gpuem_array variances = describe(result.variances);
  Call call;
  call.check(gpuem_impute_moments(data.get(), model.get(), nullptr, &means, &variances, &call));
  return result;
}

Matrix impute_draw(const Data& data, const Model& model, uint64_t seed, Call call = Call()) {
  Matrix result(data.info().rows, data.info().columns, NAN);
  const gpuem_array completed = describe(result);
  call.check(gpuem_impute_draw(data.get(), model.get(), seed, nullptr, &completed, &call));
  return result;
}

/// The distribution of one row's gaps, and their columns.
struct Conditional {
  Conditional(const Matrix& row, const Mixture& whole) {
    Labels known;
    for (int64_t j = 0; j < row.columns; ++j) (std::isnan(row(0, j)) ? gaps : known).push_back(j);
    const auto [slopes, residual] = oracle_regression(whole, known);
    mixture = residual;
    mixture.weights = oracle(row, whole).responsibilities.values;
    for (int64_t k = 0; k < whole.components(); ++k) {
      for (int64_t at = 0; at < slopes.columns; ++at) {
        mixture.means(k, at / std::ssize(known)) +=
            slopes(k, at) * row(0, known[at % std::ssize(known)]);
      }
    }
  }

  [[nodiscard]] double mean(int64_t a) const {
    double sum = 0;
    for (int64_t k = 0; k < mixture.components(); ++k) {
      sum += mixture.weights[k] * mixture.means(k, a);
    }
    return sum;
  }

  /// By the law of total covariance.
  [[nodiscard]] double covariance(int64_t a, int64_t b) const {
    double sum = 0;
    for (int64_t k = 0; k < mixture.components(); ++k) {
      const double between = (mixture.means(k, a) - mean(a)) * (mixture.means(k, b) - mean(b));
      sum += mixture.weights[k] * (mixture.covariance(k, a, b) + between);
    }
    return sum;
  }

  [[nodiscard]] double chance_below(int64_t a, double value) const {
    double sum = 0;
    for (int64_t k = 0; k < mixture.components(); ++k) {
      const double scale = std::sqrt(2 * mixture.covariance(k, a, a));
      sum += mixture.weights[k] * std::erfc((mixture.means(k, a) - value) / scale) / 2;
    }
    return sum;
  }

  Labels gaps;
  Mixture mixture;
};

Matrix oracle_variances(const Matrix& table, const Mixture& mixture) {
  Matrix variances(table.rows, table.columns);
  for (int64_t i = 0; i < table.rows; ++i) {
    const Conditional row(table.select({i}), mixture);
    for (int64_t a = 0; a < std::ssize(row.gaps); ++a) {
      variances(i, row.gaps[a]) = row.covariance(a, a);
    }
  }
  return variances;
}

/// How many standard errors the mean of `statistic(row)` lies from `expected`.
template <class Statistic>
double z_score(const Matrix& draws, double expected, const Statistic& statistic) {
  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < draws.rows; ++i) {
    const double error = statistic(i) - expected;
    sum += error;
    squares += error * error;
  }
  return std::abs(sum) / std::sqrt(squares);
}

/// The draws are for copies of one row. About 1,000 scores are checked in all.
void check_distribution(const Matrix& draws, const Conditional& expected) {
  constexpr double kLimit = 4.5;
  for (int64_t a = 0; a < std::ssize(expected.gaps); ++a) {
    const auto centred = [&](int64_t gap) {
      return [&, gap, mean = expected.mean(gap)](int64_t i) {
        return draws(i, expected.gaps[gap]) - mean;
      };
    };
    const auto first = centred(a);
    CHECK(z_score(draws, 0, first) <= kLimit);
    // One normal with the right moments would put half of the draws below the mean.
    CHECK(z_score(draws, expected.chance_below(a, expected.mean(a)),
                  [&](int64_t i) { return first(i) < 0 ? 1 : 0; }) <= kLimit);
    for (int64_t b = 0; b <= a; ++b) {
      const auto second = centred(b);
      CHECK(z_score(draws, expected.covariance(a, b),
                    [&](int64_t i) { return first(i) * second(i); }) <= kLimit);
    }
  }
}

bool keeps_observed_bits(const Matrix& completed, const Matrix& table) {
  return std::ranges::equal(completed.values, table.values, [](double filled, double given) {
    return std::isnan(given) ? std::isfinite(filled)
                             : std::bit_cast<uint64_t>(filled) == std::bit_cast<uint64_t>(given);
  });
}

}  // namespace

BACKEND_TEST_CASE("Conditional variances follow the law of total variance", "[imputation]") {
  for (const Recipe& recipe :
       {Recipe{.rows = 100, .columns = 1, .components = 2, .missing = 0.3},
        Recipe{.rows = 200, .columns = 4, .components = 3, .missing = 0.4, .weighted = true},
        Recipe{.rows = 150, .columns = 12, .components = 2, .missing = 0.3, .patterns = 2},
        Recipe{.rows = 30, .columns = 24, .components = 2, .missing = 0.1},
        Recipe{.rows = 30, .columns = 24, .components = 2, .missing = 0.8},
        Recipe{.rows = 30, .columns = 3, .components = 2}}) {
    const Problem problem = generate(recipe);
    for (const int32_t structure : kStructures) {
      const Model model = structured(problem.truth, structure);
      const Matrix means = oracle(problem.table, model.mixture()).imputed;
      const Matrix variances = oracle_variances(problem.table, model.mixture());
      for (const int32_t precision : kPrecisions) {
        CAPTURE(recipe, structure, precision);
        const Moments actual =
            impute_moments(Data(problem.table, device, precision, problem.weights), model);
        CHECK(difference(actual.means, means) <= tolerance(precision));
        CHECK(difference(actual.variances, variances) <= tolerance(precision));
        CHECK(std::ranges::count(actual.variances.values, 0) ==
              std::ranges::count(variances.values, 0));
      }
    }
  }
}

BACKEND_TEST_CASE("Imputed draws have the conditional distribution", "[imputation]") {
  constexpr int64_t kCopies = 4000;
  const Matrix rows = {{0.5, NAN, -0.25, NAN}, {NAN, NAN, NAN, 1}, {NAN, NAN, NAN, NAN}};
  Labels order(rows.rows * kCopies);
  for (int64_t i = 0; i < std::ssize(order); ++i) order[i] = i % rows.rows;
  const Matrix table = rows.select(order);
  for (const int32_t structure : kStructures) {
    const Model model = random_model(3, 4, structure);
    for (const int32_t precision : kPrecisions) {
      const Matrix completed = impute_draw(Data(table, device, precision), model, structure);
      CHECK(keeps_observed_bits(completed, table));
      for (int64_t row = 0; row < rows.rows; ++row) {
        CAPTURE(structure, precision, row);
        Labels copies(kCopies);
        for (int64_t i = 0; i < kCopies; ++i) copies[i] = row + i * rows.rows;
        check_distribution(completed.select(copies),
                           Conditional(rows.select({row}), model.mixture()));
      }
    }
  }
}

BACKEND_TEST_CASE("A sample with gaps punched and redrawn is a new sample", "[imputation]") {
  constexpr int64_t kRows = 6000;
  const Model model = random_model(1, 20, GPUEM_FULL);
  const Matrix truth = sample(model, kRows, 1).rows;
  for (const double missing : {0.15, 0.8}) {  // nearly every row has a pattern of its own
    Matrix table = truth;
    Random random(1);
    for (double& cell : table.values) cell = random.uniform() < missing ? NAN : cell;
    const Matrix completed = impute_draw(Data(table, device), model, 1);
    CHECK(difference(oracle(completed, model.mixture()).next, model.mixture()) <=
          4.5 * std::sqrt(2.0 / kRows));
    CHECK(difference(completed, truth) > 1);  // although the seed is the sample's
  }
}

BACKEND_TEST_CASE("Imputed draws depend on the seed alone", "[imputation][threads]") {
  const Problem problem =
      generate({.rows = 9000, .columns = 5, .components = 2, .missing = 0.3, .weighted = true});
  const Data data(problem.table, device);
  const Model model(problem.truth);
  const Matrix first = impute_draw(data, model, 7, Call(1));
  CHECK(first == impute_draw(data, model, 7, Call(8)));
  CHECK(first == impute_draw(Data(problem.table, device, GPUEM_F64, problem.weights), model, 7));
  CHECK(first != impute_draw(data, model, 8));

  const Matrix columns(first.columns, first.rows, NAN);
  gpuem_array column_major = describe(first);
  column_major.data = describe(columns).data;
  column_major.strides[0] = 1;
  column_major.strides[1] = first.rows;
  REQUIRE(gpuem_impute_draw(data.get(), model.get(), 7, nullptr, &column_major, nullptr) ==
          GPUEM_OK);
  Matrix transposed = first;
  for (int64_t at = 0; at < std::ssize(first.values); ++at) {
    transposed.values[at] = columns(at % first.columns, at / first.columns);
  }
  CHECK(transposed == first);
}

BACKEND_TEST_CASE("Observed cells of f64 come back bit for bit", "[imputation]") {
  const Model model = random_model(2, 3, GPUEM_FULL);
  const Matrix table = {{0.1, NAN, -0.0}, {NAN, 5e-324, 1e9 + 0.1}, {1e-42, 1.0 / 3, 16777217}};
  for (const Matrix& given : {table, table.select({2})}) {
    const Data exact(given, device);
    CHECK(keeps_observed_bits(impute_moments(exact, model).means, given));
    CHECK(keeps_observed_bits(impute_draw(exact, model, 1), given));

    const Data rounded(given, device, GPUEM_F32);
    const Matrix means(given.rows, given.columns);
    const Matrix in_place = given;
    const gpuem_array original = describe(given);
    const gpuem_array out = describe(means);
    const gpuem_array both = describe(in_place);
    Call call;
    call.check(gpuem_impute_moments(rounded.get(), model.get(), &original, &out, nullptr, &call));
    call.check(gpuem_impute_draw(rounded.get(), model.get(), 1, &both, &both, &call));
    CHECK(keeps_observed_bits(means, given));
    CHECK(keeps_observed_bits(in_place, given));
    CHECK(difference(means, impute(rounded, model)) <= 1e-7);
    CHECK(difference(in_place, impute_draw(rounded, model, 1)) <= 1e-7);
  }
}

BACKEND_TEST_CASE("Observed cells of f32 and integers come back bit for bit", "[imputation]") {
  const Model model = random_model(2, 2, GPUEM_FULL);
  const float singles[] = {0.1F, -9, -0.0F, 1e-42F};
  const int64_t integers[] = {16777217, -9, 0, 3};
  DataOptions options(device);
  options.missing_value = -9;
  const Data from_singles(gpuem_matrix(singles, GPUEM_F32, GPUEM_HOST, 2, 2), options);
  float completed[4] = {};
  const gpuem_array out = gpuem_matrix(completed, GPUEM_F32, GPUEM_HOST, 2, 2);
  REQUIRE(gpuem_impute_draw(from_singles.get(), model.get(), 1, nullptr, &out, nullptr) ==
          GPUEM_OK);
  CHECK(keeps_observed_bits({{completed[0], completed[1]}, {completed[2], completed[3]}},
                            {{0.1F, NAN}, {-0.0F, 1e-42F}}));

  const gpuem_array original = gpuem_matrix(integers, GPUEM_I64, GPUEM_HOST, 2, 2);
  const Matrix expected = {{16777217, NAN}, {0, 3}};
  CHECK(keeps_observed_bits(impute_draw(Data(original, options), model, 1), expected));
  options.precision = GPUEM_F32;
  const Matrix drawn(2, 2);
  const gpuem_array wide = describe(drawn);
  REQUIRE(gpuem_impute_draw(Data(original, options).get(), model.get(), 1, &original, &wide,
                            nullptr) == GPUEM_OK);
  CHECK(keeps_observed_bits(drawn, expected));
  CHECK(drawn(0, 1) != -9);
}

BACKEND_TEST_CASE("Imputation refuses bad arrays, and writes nothing", "[imputation]") {
  const Data data({{1, NAN}}, device);
  const Model model = random_model(2, 2, GPUEM_FULL);
  const Matrix out(1, 2);
  const Matrix misshapen(2, 1);
  const gpuem_array good = describe(out);
  const gpuem_array bad = describe(misshapen);
  const auto moments = [&](const gpuem_array* a, const gpuem_array* b, const gpuem_array* c) {
    return gpuem_impute_moments(data.get(), model.get(), a, b, c, nullptr);
  };
  CHECK(moments(nullptr, nullptr, &good) == GPUEM_NULL_POINTER);
  CHECK(moments(&bad, &good, nullptr) == GPUEM_SHAPE_MISMATCH);
  CHECK(moments(nullptr, &good, &bad) == GPUEM_SHAPE_MISMATCH);
  CHECK(gpuem_impute_draw(data.get(), model.get(), 1, &bad, &good, nullptr) ==
        GPUEM_SHAPE_MISMATCH);
  CHECK(gpuem_impute_draw(data.get(), random_model(2, 3, GPUEM_FULL).get(), 1, nullptr, &good,
                          nullptr) == GPUEM_SHAPE_MISMATCH);
  CHECK(out == Matrix(1, 2));
}

}  // namespace test
