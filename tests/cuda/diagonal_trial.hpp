// Problems with diagonal covariances, and the checks of each job against their reference.
#pragma once

#include "cuda/diagonal_forms.hpp"
#include "diagonal_reference.hpp"
#include "inside.hpp"
#include "staging.hpp"
#include "support/backends.hpp"
#include "support/problems.hpp"

namespace test::diagonal {

enum class Form : std::uint8_t { kFused, kStaged, kProducts };

using Method = gpuem::cuda::ProductForm::Method;

/// Draws rows that are exact in f32. With `patterns`, two thirds of them share so many masks. The
/// mixture is near the one that they came from.
inline DiagonalProblem draw(const Recipe& recipe) {
  const auto d = static_cast<int>(recipe.columns);
  const auto components = static_cast<int>(recipe.components);
  DiagonalProblem problem{.table = Matrix(recipe.rows, d),
                          .mixture = {components, d, gpuem::Structure::kDiagonal}};
  gpuem::Mixture& mixture = problem.mixture;
  Random random(recipe.seed);
  for (double& mean : mixture.means) mean = random.normal() * recipe.separation / std::sqrt(2 * d);
  for (double& variance : mixture.covariances) variance = 1 + random.uniform(-2, 2) / (3 + d / 8.0);
  for (int k = 0; k < components; ++k) {
    mixture.weights[k] = (components + 2.0 * k + 1) / (2.0 * components * components);
  }
  for (int64_t i = 0; i < recipe.rows; ++i) {
    const auto k = static_cast<int>(i % components);
    const bool shared = recipe.patterns > 0 && i % 3 != 0;
    Random pattern(shared ? i % recipe.patterns : recipe.patterns + i);
    const double missing = shared ? recipe.missing : pattern.uniform(0, 2 * recipe.missing);
    for (int j = 0; j < d; ++j) {
      const double value =
          mixture.mean(k)[j] + random.normal() * std::sqrt(mixture.covariance(k)[j]);
      problem.table(i, j) = i > 2 && pattern.uniform() < missing ? NAN : static_cast<float>(value);
    }
    if (recipe.weighted) problem.weights.push_back(i % 10 == 9 ? 0 : random.uniform(0.25, 3));
  }
  for (double& mean : mixture.means) mean += random.normal() * 0.3 / std::sqrt(d);
  return problem;
}

/// Replaces x by shift + scale x in one column, in the rows as the precision holds them.
inline void transform(DiagonalProblem& problem, int j, double shift, double scale,
                      int32_t precision) {
  for (int64_t i = 0; i < problem.table.rows; ++i) {
    const double value = shift + scale * problem.table(i, j);
    problem.table(i, j) = precision == GPUEM_F32 ? static_cast<float>(value) : value;
  }
  for (int k = 0; k < problem.mixture.components; ++k) {
    problem.mixture.mean(k)[j] = shift + scale * problem.mixture.mean(k)[j];
    problem.mixture.covariance(k)[j] *= scale * scale;
  }
}

/// Moves them with their rows, along the first column.
inline void move_even_components(DiagonalProblem& problem, double distance, int32_t precision) {
  const int components = problem.mixture.components;
  for (int64_t i = 0; i < problem.table.rows; ++i) {
    if (i % components % 2 == 0) problem.table(i, 0) += distance;
  }
  for (int k = 0; k < components; k += 2) problem.mixture.mean(k)[0] += distance;
  transform(problem, 0, 0, 1, precision);
}

inline gpuem::Array array_of(const Vector& values, int64_t columns = 1) {
  if (values.empty()) return {};
  return gpuem::dense(values.data(), gpuem::kHost, std::ssize(values) / columns, columns);
}

/// The largest error: relative in weights and variances, and in standard deviations in means,
/// beyond their own rounding.
inline double distance(const gpuem::Mixture& actual, const gpuem::Mixture& expected) {
  Vector errors;
  for (int k = 0; k < expected.components; ++k) {
    errors.push_back((actual.weights[k] - expected.weights[k]) / (expected.weights[k] + 1e-300));
  }
  for (std::size_t i = 0; i < expected.means.size(); ++i) {
    const double unit = std::sqrt(expected.covariances[i]) + 1e-5 * std::abs(expected.means[i]);
    errors.push_back((actual.means[i] - expected.means[i]) / unit);
    errors.push_back(actual.covariances[i] / expected.covariances[i] - 1);
  }
  return difference(errors, Vector(errors.size()));
}

/// A problem on the GPU.
struct Trial {
  Trial(const DiagonalProblem& problem, int32_t precision)
      : problem(problem),
        tolerance(precision == GPUEM_F64 ? 1e-10 : 1e-4),
        data(problem.table, GPUEM_CUDA, precision, problem.weights),
        job{.shape = problem.mixture.shape(), .known = {staging.input(array_of(problem.known))}} {}

  [[nodiscard]] Method method() const {
    return gpuem::cuda::ProductForm::method(rows_of(data), job, gpuem::cuda::device(0));
  }

  [[nodiscard]] Form form() const {
    const gpuem::cuda::Queue queue(0, context);
    const bool fused = gpuem::cuda::DirectForm(rows_of(data), job, queue).fused();
    const Form direct = fused ? Form::kFused : Form::kStaged;
    if (method() == Method::kNone) return direct;
    const gpuem::cuda::ProductForm products(rows_of(data), job, queue);
    for (int k = 0; k < job.shape.components; ++k) {
      if (std::isinf(products.magnitude(problem.mixture, k))) return direct;
    }
    return Form::kProducts;
  }

  /// A GPU that is slow in f64 has no products for it.
  void check_form(Form expected) const {
    const bool lacks =
        rows_of(data).precision() == gpuem::Type::kF64 && !gpuem::cuda::device(0).double_tensors;
    CHECK(form() == (expected == Form::kProducts && lacks ? Form::kStaged : expected));
  }

  void check_moments(const gpuem::Statistics& statistics, int model,
                     const DiagonalReference& expected) {
    gpuem::Mixture next = problem.mixture;
    maximise(statistics, model, problem.mixture, next, context.team);
    CHECK(distance(next, expected.next) < tolerance);
  }

  void check_iteration(const DiagonalReference& expected) {
    const auto engine = rows_of(data).engine(job, context);
    const gpuem::Statistics statistics = engine->run(problem.mixture);
    CHECK(difference(statistics.loglik(0), expected.loglik) < tolerance / 100);
    check_moments(statistics, 0, expected);
    const Vector first(statistics.data, statistics.data + statistics.size());
    CHECK(std::equal(first.begin(), first.end(), engine->run(problem.mixture).data));
    gpuem::Job scoring = job;
    scoring.moments = false;
    const double alone = rows_of(data).engine(scoring, context)->run(problem.mixture).loglik(0);
    CHECK(difference(alone, expected.loglik) < tolerance / 100);
  }

  void check_assignment(const DiagonalReference& expected) {
    const gpuem::Array given = array_of(expected.responsibilities.values, job.shape.components);
    const auto engine =
        rows_of(data).engine({.shape = job.shape, .assignment = {staging.input(given)}}, context);
    check_moments(engine->run(problem.mixture), 0, expected);
  }

  void check_responsibilities(const DiagonalReference& expected, bool by_column) {
    Matrix found = expected.responsibilities;
    std::ranges::fill(found.values, NAN);
    const gpuem::Array wanted = array_of(found.values, found.columns);
    gpuem::Array out = staging.temporary(wanted);
    out.strides[0] = by_column ? 1 : found.columns;
    out.strides[1] = by_column ? found.rows : 1;
    const gpuem::Job scoring{.shape = job.shape, .moments = false, .outputs = {out}};
    const double loglik = rows_of(data).engine(scoring, context)->run(problem.mixture).loglik(0);
    gpuem::copy(wanted, out, context);
    CHECK(difference(loglik, expected.loglik) < tolerance / 100);
    CHECK(difference(found, expected.responsibilities) < tolerance);
  }

  void check_labels(const DiagonalReference& expected) {
    Vector labels(problem.table.rows, NAN);
    Vector row_loglik(problem.table.rows, NAN);
    gpuem::Staging results(0, context);
    const gpuem::Job scoring{.shape = job.shape,
                             .moments = false,
                             .outputs = {.row_loglik = results.output(array_of(row_loglik)),
                                         .labels = results.output(array_of(labels))}};
    rows_of(data).engine(scoring, context)->run(problem.mixture);
    results.deliver();
    CHECK(difference(row_loglik, expected.row_loglik) < tolerance);
    CHECK(label_error(labels, scoring.outputs, expected.responsibilities) < tolerance);
  }

  /// The jobs that panels serve.
  void check_panels(const DiagonalReference& expected) {
    check_iteration(expected);
    check_responsibilities(expected, false);
    check_responsibilities(expected, true);
    check_labels(expected);
  }

  /// Whether a pass ends in the direct form, for a mixture that cuBLAS's products would not take.
  bool ends_direct() {
    const auto pass = [&] {
      const auto engine = rows_of(data).engine(job, context);
      const gpuem::Statistics statistics = engine->run(problem.mixture);
      return Vector(statistics.data, statistics.data + statistics.size());
    };
    const Vector usual = pass();
    const SmallDevice plain;
    plain->warp_groups = false;
    const Vector direct = pass();
    return usual == direct;
  }

  /// The largest amount by which a row's label misses its definition.
  static double label_error(const Vector& labels, const gpuem::RowOutputs& outputs,
                            const Matrix& shares) {
    double error = 0;
    for (int64_t i = 0; i < shares.rows; ++i) {
      const double* const row = &shares.values[i * shares.columns];
      const auto k = static_cast<int64_t>(labels[i]) - outputs.first_label;
      if (k < 0 || k >= shares.columns) return HUGE_VAL;
      const double past = outputs.pick(i) - std::reduce(row, row + k);
      error = std::max(error, outputs.draw_labels
                                  ? std::max(-past, past - row[k])
                                  : *std::max_element(row, row + shares.columns) - row[k]);
    }
    return error;
  }

  void check_outputs(const DiagonalReference& expected, bool draw_labels) {
    DiagonalReference found = expected;
    Vector labels(problem.table.rows);
    gpuem::Staging results(0, context);
    const auto output = [&](Vector& values) {
      std::ranges::fill(values, NAN);
      return results.output(array_of(values, std::ssize(values) / problem.table.rows));
    };
    gpuem::Job scoring = job;
    scoring.moments = false;
    scoring.outputs = {.responsibilities = output(found.responsibilities.values),
                       .log_densities = output(found.log_densities.values),
                       .row_loglik = output(found.row_loglik),
                       .labels = output(labels),
                       .first_label = 1,
                       .completed = output(found.imputed.values),
                       .variances = output(found.variances.values),
                       .draw_labels = draw_labels,
                       .seed = 5};
    rows_of(data).unpack({problem.table.rows}, scoring.outputs.completed, {}, context);
    const double loglik = rows_of(data).engine(scoring, context)->run(problem.mixture).loglik(0);
    results.deliver();
    for (std::size_t at = 0; at < problem.table.values.size(); ++at) {
      if (!std::isnan(problem.table.values[at])) found.variances.values[at] = 0;
    }
    CHECK(difference(loglik, expected.loglik) < tolerance);
    CHECK(difference(found.responsibilities, expected.responsibilities) < tolerance);
    CHECK(difference(found.log_densities, expected.log_densities) < tolerance);
    CHECK(difference(found.row_loglik, expected.row_loglik) < tolerance);
    CHECK(difference(found.imputed, expected.imputed) < tolerance);
    CHECK(difference(found.variances, expected.variances) < tolerance);
    CHECK(label_error(labels, scoring.outputs, expected.responsibilities) < tolerance);
  }

  const DiagonalProblem& problem;
  double tolerance;
  Data data;
  gpuem::Context context{nullptr, gpuem::Team(1)};
  gpuem::Staging staging{0, context};
  gpuem::Job job;
};

}  // namespace test::diagonal
