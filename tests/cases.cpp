// Real data, against the results of other packages.
#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/oracle.hpp"
#include "support/reference_cases.hpp"

namespace test {
namespace {

Matrix head(Matrix matrix, int64_t rows) {
  matrix.rows = rows;
  matrix.values.resize(rows * matrix.columns);
  return matrix;
}

void check_heads(const Case& known, const Matrix& responsibilities, const Matrix& imputed) {
  const Matrix& shares = known.responsibilities_head;
  CHECK(difference(head(responsibilities, shares.rows), shares) <= 1e-8);
  CHECK(difference(head(imputed, known.imputed_head.rows), known.imputed_head) <= 1e-8);
}

}  // namespace

TEST_CASE("The oracle agrees with the reference cases", "[cases]") {
  for (const Case& known : full_covariance_cases()) {
    INFO(known.name);
    const Reference at_optimum = oracle(known.table, known.optimum);
    CHECK(difference(at_optimum.loglik, known.loglik) <= 1e-10);
    check_heads(known, at_optimum.responsibilities, at_optimum.imputed);
    CHECK(difference(oracle(known.table, known.start.value_or(known.optimum)).next,
                     known.after_one_iteration.value_or(known.optimum)) <= 1e-8);
  }
}

BACKEND_TEST_CASE("One iteration matches the reference cases", "[cases]") {
  for (const Case& known : full_covariance_cases()) {
    INFO(known.name);
    const Data data(known.table, device);
    const auto check_step = [&](const Mixture& from, const Mixture& to) {
      const Model model(from);
      const Matrix shares = estep(data, model).responsibilities;
      CHECK(difference(mstep(data, model, describe(shares)).mixture(), to) <= 1e-8);
      CHECK(difference(fit(data, from.components(), plain_em(from, 1)).model.mixture(), to) <=
            1e-8);
    };
    check_step(known.optimum, known.optimum);
    if (known.start && known.after_one_iteration) {
      check_step(*known.start, *known.after_one_iteration);
    }
  }
}

BACKEND_TEST_CASE("Results at the optimum match the reference cases", "[cases]") {
  for (const Case& known : full_covariance_cases()) {
    INFO(known.name);
    const Data data(known.table, device);
    const Model model(known.optimum);
    const Posterior posterior = estep(data, model);
    CHECK(difference(posterior.loglik, known.loglik) <= 1e-10);
    check_heads(known, posterior.responsibilities, impute(data, model));
  }
}

BACKEND_TEST_CASE("Plain EM from the start of a reference case reaches its optimum", "[cases]") {
  for (const Case& known : full_covariance_cases()) {
    if (!known.start) continue;
    INFO(known.name);
    const Fit result =
        fit(Data(known.table, device), known.optimum.components(), plain_em(*known.start, 300));
    CHECK(difference(result.report.loglik, known.loglik) <= 1e-10);
    CHECK(difference(result.model.mixture(), known.optimum) <= 1e-8);
  }
}

}  // namespace test
