// Choosing a model.
#include <algorithm>
#include <cmath>

#include "calls.hpp"
#include "fit/checks.hpp"
#include "statistics/structures.hpp"
#include "support/oracle.hpp"

using namespace test;

namespace {

void check_alike(const Selection& actual, const Selection& expected) {
  CHECK(actual.chosen == expected.chosen);
  for (size_t i = 0; i < expected.table.size(); ++i) {
    CHECK(std::abs(actual.table[i].bic - expected.table[i].bic) < 1e-4);
    CHECK(std::abs(actual.table[i].icl - expected.table[i].icl) < 0.05);
  }
}

/// The weighted sum of the logarithm of each usable row's largest responsibility.
double log_certainty(const Problem& problem, const Mixture& mixture) {
  const Reference reference = oracle(problem.table, mixture);
  const auto is_gap = [](double value) { return std::isnan(value); };
  double sum = 0;
  for (int64_t i = 0; i < problem.table.rows; ++i) {
    if (std::ranges::all_of(problem.table.select({i}).values, is_gap)) continue;
    sum += problem.weights[i] *
           std::log(std::ranges::max(reference.responsibilities.select({i}).values));
  }
  return sum;
}

}  // namespace

BACKEND_TEST_CASE("BIC and ICL find the true K on separated clusters", "[inference]") {
  const int64_t k = GENERATE(1, 2, 4);
  const Recipe recipe{
      .rows = 500, .columns = 3, .components = k, .missing = 0.15, .separation = 12};
  const Selection selection = select(Data(generate(recipe).table, device), candidates(1, k + 1));
  CHECK(selection.chosen == k - 1);
  CHECK(selection.best.info().components == k);
  CHECK(std::ranges::min(selection.table, {}, &gpuem_candidate::icl).components == k);
}

BACKEND_TEST_CASE("Each candidate has the criteria of its own fit", "[inference]") {
  const Problem problem =
      generate({.rows = 200, .columns = 2, .components = 2, .missing = 0.3, .weighted = true});
  const Data data(problem.table, device, GPUEM_F64, problem.weights);
  FitOptions options = seeded(5);
  const int32_t covariance =
      GENERATE(as<int32_t>{}, GPUEM_FULL, GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL);
  const Selection selection = select(data, candidates(1, 3, covariance), GPUEM_BIC, options);
  options.covariance = covariance;
  for (const gpuem_candidate& candidate : selection.table) {
    const Fit alone = fit(data, candidate.components, options);
    const auto parameters = static_cast<double>(alone.model.info().parameters);
    const double bic = parameters * std::log(data.info().weight) - 2 * alone.report.loglik;
    CHECK(candidate.stop == alone.report.stop);
    CHECK(candidate.flags == alone.model.info().flags);
    CHECK(candidate.parameters == alone.model.info().parameters);
    CHECK(candidate.loglik == alone.report.loglik);
    CHECK(difference(candidate.aic, 2 * parameters - 2 * alone.report.loglik) < 1e-12);
    CHECK(difference(candidate.bic, bic) < 1e-12);
    CHECK(difference(candidate.icl, bic - 2 * log_certainty(problem, alone.model.mixture())) <
          1e-9);
  }
  CHECK(selection.report.loglik == selection.table[selection.chosen].loglik);
  CHECK(difference(loglik(data, selection.best), selection.report.loglik) < 1e-12);
}

BACKEND_TEST_CASE("BIC finds the true covariance type", "[inference]") {
  const int32_t truth =
      GENERATE(as<int32_t>{}, GPUEM_FULL, GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL);
  Mixture mixture(2, 2);
  mixture.means = {{0, 0}, {9, 9}};
  mixture.covariances = {{1, 1, 1, 4}, {5, -1, -1, 1}};
  Matrix rows = sample(structured(mixture, truth), 600, 1).rows;
  hide(rows, 0.1, 1);
  std::vector<gpuem_candidate> table;
  for (const int32_t covariance : kStructures) {
    for (const gpuem_candidate& each : candidates(1, 2, covariance)) table.push_back(each);
  }
  const Selection selection = select(Data(rows, device), table);
  CHECK(selection.table[selection.chosen].components == 2);
  CHECK(selection.table[selection.chosen].covariance == truth);
  CHECK(selection.best.info().parameters == selection.table[selection.chosen].parameters);
}

BACKEND_TEST_CASE("ICL has no doubt about rows with known labels", "[inference]") {
  const Problem problem = generate({.rows = 100, .columns = 2, .components = 2, .separation = 1});
  const Data data(problem.table, device);
  const gpuem_array known = describe(problem.labels);
  FitOptions options;
  options.labels = &known;
  const gpuem_candidate fitted = select(data, candidates(2, 2), GPUEM_ICL, options).table.front();
  CHECK(difference(fitted.icl, fitted.bic) < 1e-12);
  check_refused(GPUEM_INVALID_ARGUMENT, "the label of row",
                [&] { select(data, candidates(1, 2), GPUEM_ICL, options); });
}

BACKEND_TEST_CASE("The criterion decides the choice", "[inference]") {
  // Two clusters that overlap: worth their parameters, but not the doubt about their rows.
  Matrix table = normal_table(1000, 1, 1);
  for (int64_t i = 0; i < 500; ++i) table(i, 0) += 2.6;
  const Data data(table, device);
  CHECK(select(data, candidates(1, 2), GPUEM_BIC).chosen == 1);
  CHECK(select(data, candidates(1, 2), GPUEM_ICL).chosen == 0);
  // Closer, they are worth 2 for each parameter, but not log n.
  for (int64_t i = 0; i < 500; ++i) table(i, 0) -= 0.9;
  const Data closer(table, device);
  CHECK(select(closer, candidates(1, 2), GPUEM_AIC).chosen == 1);
  CHECK(select(closer, candidates(1, 2), GPUEM_BIC).chosen == 0);
}

BACKEND_TEST_CASE("Criteria count rows by weight, and empty ones not at all", "[inference]") {
  Matrix table = generate({.rows = 101, .columns = 3, .components = 2, .separation = 6}).table;
  for (int64_t i = 0; i < table.rows; i += 2) table(i, i % 3) = NAN;
  const auto choose = [&](const Matrix& rows, const Vector& weights) {
    return select(Data(rows, device, GPUEM_F64, weights), candidates(1, 2), GPUEM_BIC,
                  seeded(0, 1e-6));
  };
  check_alike(choose(stack(table, Matrix(690, 3, NAN)), {}), choose(table, {}));
  check_alike(choose(table, Vector(table.rows, 2)), choose(stack(table, table), {}));
}

BACKEND_TEST_CASE("A collapsed model wins only if all are", "[inference]") {
  const Data data(stack(normal_table(100, 1, 1), Matrix(10, 1, 30)), device);
  const Selection selection = select(data, candidates(1, 2));
  CHECK(selection.table[1].flags == 1);
  CHECK(selection.table[1].bic < selection.table[0].bic);
  CHECK(selection.chosen == 0);
  CHECK(flags_of(select(data, candidates(2, 2)).best, GPUEM_FLAG_COLLAPSED).size() == 1);
}

BACKEND_TEST_CASE("A candidate with more components than rows is passed over", "[inference]") {
  const Data data(normal_table(4, 1, 1), device);
  std::vector table = candidates(1, 2);
  table.front().components = 5;
  const Selection selection = select(data, table);
  CHECK(selection.chosen == 1);
  CHECK(selection.table.front().stop == 0);
  CHECK(std::isnan(selection.table.front().bic));
  check_refused(GPUEM_NOT_ENOUGH_DATA, "K is 5", [&] { select(data, candidates(5, 6)); });
}

BACKEND_TEST_CASE("Cancelling chooses among the fits that had begun", "[inference]") {
  const Data data(generate({.rows = 300, .columns = 2, .components = 2}).table, device);
  int64_t passes = fit(data, 1).report.iterations + 15;
  const Selection selection = select(data, candidates(1, 3), GPUEM_BIC, cancelling_after(passes));
  CHECK(selection.table[0].stop == GPUEM_CONVERGED);
  CHECK(selection.table[1].stop == GPUEM_CANCELLED);
  CHECK(selection.table[2].stop == 0);
  CHECK(selection.chosen == (selection.table[1].bic < selection.table[0].bic ? 1 : 0));
  CHECK(difference(loglik(data, selection.best), selection.report.loglik) < 1e-12);
}

TEST_CASE("Bad candidates are refused before any is fitted", "[inference]") {
  const Data data(normal_table(20, 2, 1), GPUEM_CPU);
  std::vector table = candidates(1, 2);
  gpuem_model* best = nullptr;
  int64_t at_once = 1;
  FitOptions options = cancelling_after(at_once);
  const auto check = [&](gpuem_status status, const char* cause, int64_t count = 2,
                         int32_t criterion = GPUEM_BIC) {
    check_refused(status, cause, [&] {
      Call call;
      call.check(gpuem_select(data.get(), table.data(), count, criterion, &options, &best, nullptr,
                              nullptr, &call));
    });
    CHECK(best == nullptr);
    CHECK(table.front().stop == 0);
    table = candidates(1, 2);
  };
  check(GPUEM_INVALID_ARGUMENT, "candidates is 0", 0);
  check(GPUEM_INVALID_ARGUMENT, "criterion 3", 2, 3);
  table.back().components = 0;
  check(GPUEM_INVALID_ARGUMENT, "components is 0");
  table.back().components = GPUEM_MAX_COMPONENTS + 1;
  check(GPUEM_LIMIT_EXCEEDED, "components");
  table.back().covariance = 4;
  check(GPUEM_INVALID_ARGUMENT, "covariance");
  table.back().size = 0;
  check(GPUEM_INVALID_ARGUMENT, "gpuem_candidate_init");
  options.ridge = -1;
  check(GPUEM_INVALID_ARGUMENT, "ridge");
  const Matrix means(1, 2);
  const gpuem_array start = describe(means);
  options.start_means = &start;
  check(GPUEM_INVALID_ARGUMENT, "a start cannot be given");
  CHECK(gpuem_select(data.get(), nullptr, 1, GPUEM_BIC, nullptr, &best, nullptr, nullptr,
                     nullptr) == GPUEM_NULL_POINTER);
  CHECK(gpuem_select(data.get(), table.data(), 1, GPUEM_BIC, nullptr, nullptr, nullptr, nullptr,
                     nullptr) == GPUEM_NULL_POINTER);
}
