// One E-step and M-step with each covariance type.
#include <cmath>

#include "statistics/structures.hpp"
#include "support/backends.hpp"
#include "support/oracle.hpp"
#include "support/precisions.hpp"
#include "support/problems.hpp"
#include "support/reference_cases.hpp"

namespace test {
namespace {

void check_step(const Problem& problem, int32_t structure, int32_t device, int32_t precision) {
  CAPTURE(structure, precision);
  const Model model = structured(problem.truth, structure);
  const Reference expected = oracle(problem.table, model.mixture(), problem.weights);
  const Mixture next = constrained(expected.next, structure);
  const Data data(problem.table, device, precision, problem.weights);
  const double allowed = tolerance(precision);

  const Posterior posterior = estep(data, model);
  CHECK(difference(posterior.loglik, expected.loglik) <= allowed);
  CHECK(difference(posterior.responsibilities, expected.responsibilities) <= allowed);
  CHECK(difference(loglik(data, model), expected.loglik) <= allowed);
  CHECK(difference(log_densities(data, model), expected.log_densities) <= allowed);
  CHECK(difference(predict(data, model).row_loglik, expected.row_loglik) <= allowed);
  CHECK(difference(impute(data, model), expected.imputed) <= allowed);

  Mixture actual = mstep(data, model, describe(expected.responsibilities)).mixture();
  // A mean far from the origin cannot be written more closely than its last bit.
  for (size_t at = 0; at < next.means.values.size(); ++at) {
    double& mean = actual.means.values[at];
    mean = std::nextafter(mean, next.means.values[at]);
  }
  CHECK(difference(actual, next) <= allowed);
}

void check_types(const Problem& problem, int32_t device, int32_t precision) {
  for (const int32_t structure : kStructures) check_step(problem, structure, device, precision);
}

/// Shifts component k and its rows by `common` plus k times `each`, to values that f32 holds if
/// it is the precision.
Problem shifted(double common, double each, int32_t precision) {
  Problem problem = generate({.rows = 600,
                              .columns = 9,
                              .components = 4,
                              .missing = 0.3,
                              .patterns = 2,
                              .rare = 0.4,
                              .weighted = true});
  for (int64_t j = 0; j < problem.table.columns; ++j) {
    for (int64_t i = 0; i < problem.table.rows; ++i) {
      const double value = problem.table(i, j) + common + each * problem.labels[i];
      problem.table(i, j) = precision == GPUEM_F32 ? static_cast<float>(value) : value;
    }
    for (int64_t k = 0; k < problem.truth.components(); ++k) {
      problem.truth.means(k, j) += common + each * k;
    }
  }
  return problem;
}

}  // namespace

BACKEND_TEST_CASE("A step of each covariance type matches the oracle", "[types]") {
  for (const Recipe& recipe : {
           Recipe{.rows = 200, .columns = 1, .components = 2, .missing = 0.1, .weighted = true},
           Recipe{.rows = 700, .columns = 5, .components = 3, .missing = 0.3, .weighted = true},
           Recipe{.rows = 900, .columns = 6, .components = 37, .missing = 0.2},
           Recipe{.rows = 500, .columns = 33, .components = 5, .weighted = true},
           Recipe{.rows = 400, .columns = 19, .components = 6, .missing = 0.5, .weighted = true},
           Recipe{.rows = 600, .columns = 23, .components = 4, .missing = 0.4, .patterns = 3},
           Recipe{.rows = 200, .columns = 70, .components = 1, .missing = 0.05},
       }) {
    INFO(recipe);
    const Problem problem = generate(recipe);
    for (const int32_t precision : kPrecisions) check_types(problem, device, precision);
  }
}

BACKEND_TEST_CASE("Each covariance type is accurate far from the origin", "[types]") {
  check_types(shifted(1e9, 0, GPUEM_F64), device, GPUEM_F64);
  check_types(shifted(1e4, 0, GPUEM_F32), device, GPUEM_F32);
}

BACKEND_TEST_CASE("Each covariance type is accurate however far apart its clusters", "[types]") {
  for (const double gap : {1.0, 10.0, 100.0, 1e4, 1e6}) {
    CAPTURE(gap);
    check_types(shifted(0, gap, GPUEM_F64), device, GPUEM_F64);
    if (gap <= 1e4) check_types(shifted(0, gap, GPUEM_F32), device, GPUEM_F32);
  }
}

BACKEND_TEST_CASE("The tied and diagonal reference cases match", "[types][cases]") {
  for (const auto& [name, structure] :
       {std::pair{"iris_tied_k3", GPUEM_TIED}, {"wine_diag_k3", GPUEM_DIAGONAL}}) {
    INFO(name);
    const Case known = read_case(name);
    const Data data(known.table, device);
    const auto step = [&](const Model& model) {
      return mstep(data, model, describe(estep(data, model).responsibilities));
    };
    Model model = step(structured(known.start.value_or(known.optimum), structure));
    CHECK(difference(model.mixture(), known.after_one_iteration.value_or(known.optimum)) <= 1e-8);
    for (int iteration = 0; iteration < 300; ++iteration) model = step(model);
    CHECK(difference(model.mixture(), known.optimum) <= 1e-8);
    CHECK(difference(loglik(data, model), known.loglik) <= 1e-10);
  }
}

}  // namespace test
