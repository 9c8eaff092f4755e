// Diagonal passes in f32 as an H100 takes them: in panels, with some components screened.
#include <catch2/generators/catch_generators.hpp>

#include "diagonal_trial.hpp"

using namespace test;
using namespace test::diagonal;

TEST_CASE("Diagonal products in any number of panels and parts", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 2;
  device->workspace_bytes = 1 << 20;
  const auto [columns, components, missing] = GENERATE(table<int64_t, int64_t, double>(
      {{9, 330, 0}, {41, 130, 0.3}, {128, 128, 0}, {140, 70, 0.1}, {270, 64, 0.1}}));
  const Recipe recipe{.rows = 3000,
                      .columns = columns,
                      .components = components,
                      .missing = missing,
                      .weighted = columns == 9,
                      .separation = 1};
  CAPTURE(recipe);
  DiagonalProblem problem = draw(recipe);
  for (int64_t j = 0; missing > 0 && j < columns; ++j) problem.table(5, j) = NAN;
  Trial trial(problem, GPUEM_F32);
  trial.check_form(Form::kProducts);
  trial.check_panels(DiagonalReference(problem));
}

TEST_CASE("Diagonal components that lie far apart are screened", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 2;
  device->workspace_bytes = 1 << 21;
  const auto [columns, components, missing, separation] =
      GENERATE(table<int64_t, int64_t, double, double>({{9, 330, 0, 30},
                                                        {41, 130, 0.3, 100},
                                                        {128, 128, 0, 30},
                                                        {140, 70, 0.1, 1e4},
                                                        {270, 64, 0.1, 50}}));
  const Recipe recipe{.rows = 3000,
                      .columns = columns,
                      .components = components,
                      .missing = missing,
                      .patterns = 2,
                      .weighted = columns == 128,
                      .separation = separation};
  CAPTURE(recipe);
  DiagonalProblem problem = draw(recipe);
  for (int64_t j = 0; missing > 0 && j < columns; ++j) problem.table(5, j) = NAN;
  transform(problem, 0, 1e4, 1, GPUEM_F32);
  transform(problem, 1, 0, 1e-6, GPUEM_F32);
  Trial trial(problem, GPUEM_F32);
  CHECK(trial.ends_direct() == !device->warp_groups);
  trial.check_panels(DiagonalReference(problem));
}

TEST_CASE("Screening takes more panels than a warp has lanes", "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  DiagonalProblem problem =
      draw({.rows = 300, .columns = 12, .components = 4200, .separation = 40});
  std::ranges::reverse(problem.mixture.means);
  for (int k = 0; k < 4200; ++k)
    std::reverse(problem.mixture.mean(k), problem.mixture.mean(k) + 12);
  Trial(problem, GPUEM_F32).check_labels(DiagonalReference(problem));
}

TEST_CASE("Narrow diagonal components are screened beside the products of others",
          "[gpu][diagonal]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 2;
  device->workspace_bytes = 1 << 21;
  const Recipe recipe{.rows = 2800,
                      .columns = 40,
                      .components = 140,
                      .missing = GENERATE(0.0, 0.1),
                      .separation = 1};
  const int every = GENERATE(2, 140);
  CAPTURE(recipe, every);
  DiagonalProblem problem = draw(recipe);
  gpuem::Mixture& mixture = problem.mixture;
  const auto narrow = [&](int k) {
    for (int j = 0; j < mixture.columns; ++j) {
      for (int64_t i = k; i < recipe.rows; i += recipe.components) {
        const double centre = mixture.mean(k)[j];
        problem.table(i, j) = static_cast<float>(centre + (problem.table(i, j) - centre) / 30);
      }
      mixture.covariance(k)[j] /= 900;
    }
  };
  bool direct = !device->warp_groups;
  for (int k = 1; k < mixture.components; k += every) narrow(k);
  SECTION("as they are") {}
  SECTION("with a narrow one without weight, and a starved one") {
    narrow(0);
    mixture.weights[0] = 0;
    mixture.weights[2] = 1e-20;
  }
  SECTION("but not if one is losing its rows") {
    narrow(0);
    for (int j = 0; j < mixture.columns; ++j) mixture.mean(0)[j] += 0.12;
    direct = true;
  }
  SECTION("nor if they overlap") {
    move_even_components(problem, 100, GPUEM_F32);
    direct = true;
  }
  Trial trial(problem, GPUEM_F32);
  CHECK(trial.ends_direct() == direct);
  if (direct) return trial.check_labels(DiagonalReference(problem));
  trial.check_panels(DiagonalReference(problem));
}
