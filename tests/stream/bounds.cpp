// The most memory that the library takes at any moment, with a limit and without.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>

#include "guest/allocations.hpp"
#include "statistics/structures.hpp"
#include "support/backends.hpp"
#include "support/problems.hpp"

#ifdef GPUEM_HAS_CUDA
#include "cuda/runtime.hpp"
#endif

namespace test {
namespace {

/// Where the work runs, above what was in use before.
double peak_bytes([[maybe_unused]] int32_t device, const std::function<void()>& work) {
#ifdef GPUEM_HAS_CUDA
  if (device == GPUEM_CUDA) {
    cudaMemPool_t pool = gpuem::cuda::device(0).pool;
    std::uint64_t before = 0;
    std::uint64_t peak = 0;
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    REQUIRE(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak) == cudaSuccess);
    REQUIRE(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &before) == cudaSuccess);
    work();
    REQUIRE(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak) == cudaSuccess);
    return static_cast<double>(peak - before);
  }
#endif
  start_watching({.with_malloc = false});
  work();
  return static_cast<double>(stop_watching().peak);
}

/// A table that repeats a short one, with room for its results.
struct Workload {
  Workload(const Recipe& recipe, int64_t rows, int32_t structure)
      : problem(generate(recipe)),
        model(structured(problem.truth, structure)),
        table(rows, recipe.columns),
        completed(rows, recipe.columns),
        shares(rows, recipe.components) {
    for (std::size_t at = 0; at < table.values.size(); ++at) {
      table.values[at] = problem.table.values[at % problem.table.values.size()];
    }
    options.covariance = structure;
    options.max_iterations = 4;
    options.starts = 2;
  }

  /// Returns how many rows were streamed.
  [[nodiscard]] int64_t run(int32_t device, int64_t limit) const {
    DataOptions chosen(device);
    chosen.memory_limit = limit;
    const Data data(describe(table), chosen);
    fit(data, shares.columns, options);
    const gpuem_array per_component = describe(shares);
    const gpuem_array per_column = describe(completed);
    Call call;
    call.check(gpuem_estep(data.get(), model.get(), &per_component, nullptr, &call));
    mstep(data, model, per_component);
    call.check(gpuem_impute_draw(data.get(), model.get(), 1, nullptr, &per_column, &call));
    return data.info().streamed_rows;
  }

  Problem problem;
  Model model;
  Matrix table;
  Matrix completed;
  Matrix shares;
  FitOptions options;
};

/// A GPU has more to keep busy, so its least workspace is larger.
int64_t cells_for(int32_t device) { return device == GPUEM_CUDA ? 40'000'000 : 500'000; }

}  // namespace

BACKEND_TEST_CASE("Calls stay within the memory limit", "[stream][memory]") {
  const auto [recipe, structure] = GENERATE(table<Recipe, int32_t>(
      {{{.rows = 5003, .columns = 4, .components = 2, .missing = 0.2}, GPUEM_FULL},
       {{.rows = 5003, .columns = 10, .components = 3, .missing = 0.3}, GPUEM_DIAGONAL}}));
  INFO(recipe);
  const Workload workload(recipe, cells_for(device) / recipe.columns, structure);
  const double bytes = 8.0 * static_cast<double>(workload.table.values.size());
  const double bound = 1.3 * bytes + 16.0 * static_cast<double>(workload.table.rows);
  for (const double limit : {bytes / 4, 1.15 * bound}) {
    CAPTURE(limit);
    int64_t streamed = 0;
    CHECK(peak_bytes(device, [&] { streamed = workload.run(device, std::llround(limit)); }) <=
          limit);
    CHECK((streamed == 0) == (limit > bound));
  }
}

BACKEND_TEST_CASE("Rows with patterns of their own take little more than the table",
                  "[stream][memory]") {
  const auto [columns, missing] =
      GENERATE(table<int64_t, double>({{3, 0.1}, {24, 0.45}, {67, 0.5}, {67, 0.9}, {195, 0.49}}));
  const Recipe recipe{
      .rows = 200'000 / columns, .columns = columns, .components = 1, .missing = missing};
  INFO(recipe);
  const Problem problem = generate(recipe);
  // What is held is told from what passes by holding it twice.
  const auto peak_of = [&](int copies) {
    return peak_bytes(device, [&] {
      std::vector<Data> all;
      while (std::ssize(all) < copies) all.emplace_back(problem.table, device, GPUEM_F32);
    });
  };
  CHECK(peak_of(2) - peak_of(1) <=
        (1.3 * 4 * static_cast<double>(columns) + 16) * static_cast<double>(recipe.rows));
}

}  // namespace test
