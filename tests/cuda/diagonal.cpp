// Steers problems with diagonal covariances into each form of the pass, and checks every job.
#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <set>

#include "diagonal_trial.hpp"
#include "support/oracle.hpp"

using namespace test;
using namespace test::diagonal;
using gpuem::kernels::Kind;

namespace {

void check_every_job(const DiagonalProblem& problem, Form form) {
  const DiagonalReference expected(problem);
  for (const int32_t precision : {GPUEM_F64, GPUEM_F32}) {
    CAPTURE(precision);
    Trial trial(problem, precision);
    trial.check_form(form);
    trial.check_iteration(expected);
    trial.check_assignment(expected);
    trial.check_outputs(expected, false);
    trial.check_outputs(expected, true);
  }
}

/// Sizes that take each form on a device with one multiprocessor.
Recipe recipe_for(Form form, double missing) {
  if (form == Form::kFused)
    return {.rows = 3000, .columns = 6, .components = 3, .missing = missing};
  return {.rows = 2000,
          .columns = form == Form::kStaged ? 600 : 67,
          .components = form == Form::kStaged ? 7 : 70,
          .missing = missing};
}

}  // namespace

TEST_CASE("The diagonal reference agrees with the oracle", "[diagonal]") {
  const DiagonalProblem problem =
      draw({.rows = 200, .columns = 4, .components = 3, .missing = 0.4, .weighted = true});
  const auto as_full = [](const gpuem::Mixture& mixture) {
    Mixture full(mixture.components, mixture.columns);
    full.weights.assign(mixture.weights.begin(), mixture.weights.end());
    full.means.values.assign(mixture.means.begin(), mixture.means.end());
    for (int k = 0; k < mixture.components; ++k) {
      for (int j = 0; j < mixture.columns; ++j) full.covariance(k, j, j) = mixture.covariance(k)[j];
    }
    return full;
  };
  const DiagonalReference actual(problem);
  Reference expected = oracle(problem.table, as_full(problem.mixture), problem.weights);
  for (int64_t at = 0; at < std::ssize(expected.next.covariances.values); ++at) {
    if (at % 16 % 5 != 0) expected.next.covariances.values[at] = 0;  // off the diagonal
  }
  CHECK(difference(actual.loglik, expected.loglik) < 1e-13);
  CHECK(difference(actual.responsibilities, expected.responsibilities) < 1e-13);
  CHECK(difference(actual.imputed, expected.imputed) < 1e-13);
  CHECK(difference(as_full(actual.next), expected.next) < 1e-13);
}

TEST_CASE("Diagonal models of many sizes, on every kind of row", "[gpu][diagonal]") {
  skip_without_gpu();
  const auto [rows, columns, components, form] = GENERATE(table<int64_t, int64_t, int64_t, Form>({
      {1000, 1, 1, Form::kFused},
      {40'000, 5, 2, Form::kFused},
      {3000, 33, 9, Form::kFused},
      {2000, 2, 130, Form::kFused},
      {500, 130, 5, Form::kFused},
      {1500, 65, 67, Form::kStaged},
      {300, 700, 3, Form::kStaged},
      {2000, 2, 1100, Form::kStaged},
      {100, 4096, 2, Form::kStaged},
  }));
  const double missing = GENERATE(0.0, 0.55);
  const Recipe recipe{.rows = rows,
                      .columns = columns,
                      .components = components,
                      .missing = missing,
                      .patterns = 2,
                      .weighted = components % 2 == 1};
  CAPTURE(recipe);
  check_every_job(draw(recipe), form);
}

TEST_CASE("Diagonal passes in several chunks and batches, with known labels", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  const Form form = GENERATE(Form::kFused, Form::kStaged, Form::kProducts);
  Recipe recipe = recipe_for(form, GENERATE(0.0, 0.55));
  const bool divided = GENERATE(false, true);
  recipe.patterns = 2;
  recipe.weighted = divided;
  CAPTURE(recipe, divided);
  DiagonalProblem problem = draw(recipe);
  if (divided) {
    device->chunk_rows = 900;
    device->workspace_bytes = 1 << 16;
    if (form != Form::kProducts) device->shared_bytes = 63 << 10;
  }
  for (int64_t i = 0; i < recipe.rows; ++i) {
    problem.known.push_back(static_cast<double>(i % 7 == 0 ? i / 7 % recipe.components : -1));
  }
  check_every_job(problem, form);
  if (form == Form::kFused || recipe.missing == 0 || divided) return;
  const Data data(problem.table, GPUEM_CUDA);
  std::set<Kind> kinds;
  for (const auto& segment : rows_of(data).chunks()[0].segments) kinds.insert(segment.kind);
  CHECK(kinds.size() == 4);
}

TEST_CASE("Diagonal products with more components than a warp keeps", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  DiagonalProblem problem =
      draw({.rows = 3000, .columns = 16, .components = 1100, .missing = 0.1, .separation = 1});
  problem.known.assign(problem.table.rows, -1);
  problem.known[1099] = 1099;
  check_every_job(problem, Form::kProducts);
}

TEST_CASE("Diagonal products in f64 take rows in either precision", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  if (!device->double_tensors) SKIP("the GPU is slow in f64");
  const auto [columns, components, missing, separation] =
      GENERATE(table<int64_t, int64_t, double, double>(
          {{32, 33, 0, 3}, {37, 41, 0.3, 60}, {64, 21, 0, 30}, {139, 17, 0.55, 3}}));
  const Recipe recipe{.rows = 2100,
                      .columns = columns,
                      .components = components,
                      .missing = missing,
                      .patterns = 2,
                      .weighted = columns == 64,
                      .separation = separation};
  CAPTURE(recipe);
  if (columns == 37) device->workspace_bytes = 1 << 17;
  const DiagonalProblem problem = draw(recipe);
  CHECK(Trial(problem, GPUEM_F32).method() == Method::kDoubles);
  check_every_job(problem, Form::kProducts);
}

TEST_CASE("Each diagonal model of a pass has its own replicate", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  Recipe recipe = recipe_for(GENERATE(Form::kFused, Form::kStaged, Form::kProducts), 0.2);
  const int32_t precision = GENERATE(as<int32_t>(), GPUEM_F64, GPUEM_F32);
  const bool spoiled = GENERATE(false, true);
  recipe.weighted = true;
  CAPTURE(recipe, precision, spoiled);
  const DiagonalProblem problem = draw(recipe);
  gpuem::Mixture first = problem.mixture;
  for (double& variance : first.covariances) variance *= spoiled ? -1 : 2;
  const std::array<const gpuem::Mixture*, 3> mixtures{&first, &problem.mixture, &problem.mixture};
  std::array<std::uint32_t, 3> replicates{};
  Trial trial(problem, precision);
  const auto engine =
      rows_of(trial.data)
          .engine({.shape = first.shape(3), .resampling = {9, replicates.data()}}, trial.context);
  replicates = {0, 41, 7};
  engine->start(mixtures);
  const gpuem::Statistics statistics = engine->finish();
  for (const int model : {1, 2}) {
    DiagonalProblem resampled = problem;
    for (int64_t i = 0; i < recipe.rows; ++i) {
      resampled.weights[i] =
          gpuem::resampled_weight(9, replicates.at(model), i, problem.weights[i]);
    }
    const DiagonalReference expected(resampled);
    CHECK(difference(statistics.loglik(model), expected.loglik) < trial.tolerance);
    trial.check_moments(statistics, model, expected);
  }
}

TEST_CASE("Diagonal passes stay accurate where products would cancel", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  const Form form = GENERATE(Form::kFused, Form::kProducts);
  const int32_t precision = GENERATE(as<int32_t>(), GPUEM_F64, GPUEM_F32);
  const Recipe recipe = recipe_for(form, GENERATE(0.0, 0.1));
  if (form == Form::kProducts && precision == GPUEM_F32 && GENERATE(false, true))
    device->warp_groups = false;
  CAPTURE(recipe, precision, device->warp_groups);
  DiagonalProblem problem = draw(recipe);
  gpuem::Mixture& mixture = problem.mixture;
  Form expected = form;
  const Form direct = form == Form::kFused ? form : Form::kStaged;
  SECTION("shifted and scaled columns") {
    transform(problem, 0, precision == GPUEM_F32 ? 1e4 : 1e9, 1, precision);
    transform(problem, 1, 0, 1e6, precision);
    for (int j = 2; j < mixture.columns; ++j) transform(problem, j, 0, 1e-6, precision);
  }
  SECTION("clusters 1e6 apart") {
    move_even_components(problem, 1e6, precision);
    expected = direct;
  }
  SECTION("clusters almost too far apart for f32 products") {
    move_even_components(problem, 6, precision);
  }
  SECTION("a column far narrower than the mixture expects") {
    for (int64_t i = 0; i < recipe.rows; ++i) {
      problem.table(i, 0) = i % recipe.components == 0 ? 1 + problem.table(i, 1) / 256 : -1;
      if (std::isnan(problem.table(i, 0))) problem.table(i, 0) = 1;
      if (i % recipe.components != 0) problem.table(i, 0) += static_cast<double>(i % 11) / 8;
      problem.known.push_back(static_cast<double>(i % recipe.components));
    }
    mixture.mean(0)[0] = 1;
    mixture.covariance(0)[0] = 2;
    transform(problem, 0, 0, 1, precision);
  }
  SECTION("components with little weight and none") {
    mixture.weights[0] = 1e-20;
    mixture.weights[1] = 0;
  }
  SECTION("a row 1e6 standard deviations away") {
    problem.table(0, 0) = 1e6;
    problem.weights.assign(recipe.rows, 1);
    problem.weights[0] = 0;
  }
  SECTION("one very heavy row") {
    problem.weights.assign(recipe.rows, 1);
    problem.weights[0] = 1000;
  }
  Trial trial(problem, precision);
  trial.check_form(expected);
  trial.check_iteration(DiagonalReference(problem));
}

TEST_CASE("An illegal assignment of an empty row reaches a diagonal mass", "[gpu][diagonal]") {
  skip_without_gpu();
  DiagonalProblem problem = draw(recipe_for(Form::kFused, 0));
  std::fill_n(&problem.table(7, 0), problem.table.columns, NAN);
  Vector labels(problem.table.rows);
  labels[7] = problem.mixture.components;
  Trial trial(problem, GPUEM_F64);
  trial.job.assignment = {trial.staging.input(array_of(labels)), true};
  const auto engine = rows_of(trial.data).engine(trial.job, trial.context);
  CHECK(std::isnan(engine->run(problem.mixture).moments(0)[0]));
}

TEST_CASE("A row far from every diagonal component has responsibilities", "[gpu][diagonal]") {
  skip_without_gpu();
  const int32_t precision = GENERATE(as<int32_t>(), GPUEM_F64, GPUEM_F32);
  DiagonalProblem problem = draw(recipe_for(GENERATE(Form::kFused, Form::kStaged), 0.1));
  problem.table(0, 0) = 1e6;
  for (double& variance : problem.mixture.covariances) variance *= 1e-30;
  Trial trial(problem, precision);
  const auto engine = rows_of(trial.data).engine(trial.job, trial.context);
  const gpuem::Statistics statistics = engine->run(problem.mixture);
  double mass = 0;
  for (int k = 0; k < problem.mixture.components; ++k) mass += statistics.moments(k)[0];
  CHECK(difference(mass, rows_of(trial.data).summary().weight) < trial.tolerance);
  CHECK(std::isfinite(statistics.loglik(0)));
}
