// Prepared rows give back what went in, whichever route holds them.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "harness.hpp"

namespace test {
namespace {

Problem mixed_problem() {
  return generate({.rows = 30000,
                   .columns = 12,
                   .components = 2,
                   .missing = 0.55,
                   .patterns = 5,
                   .rare = 0.3,
                   .weighted = true});
}

bool same_cells(const double* a, const double* b, int64_t count) {
  return std::equal(a, a + count, b,
                    [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

}  // namespace

TEST_CASE("Unpacking returns the chosen rows and their weights", "[cpu]") {
  const Problem problem = mixed_problem();
  REQUIRE(routes(problem).size() == 3);
  const int64_t columns = problem.table.columns;
  for (const gpuem::Type precision : {gpuem::Type::kF64, gpuem::Type::kF32}) {
    Prepared prepared(problem, precision, gpuem::cpu::supported_kernels().front(), 3);
    for (const int64_t stride : {1, 7}) {
      const gpuem::Selection selection{problem.table.rows / stride, stride, 3};
      Matrix values(selection.count, columns, -1);
      Vector weights(selection.count, -1);
      prepared.rows->unpack(selection, view(values), view(weights), prepared.context);
      int64_t right = 0;
      for (int64_t row = 0; row < problem.table.rows; ++row) {
        const int64_t at = selection.position(row);
        if (at < 0) continue;
        const double* cells = &problem.table.values[row * columns];
        const bool empty =
            std::all_of(cells, cells + columns, [](double x) { return std::isnan(x); });
        right += static_cast<int>(same_cells(cells, &values(at, 0), columns) &&
                                  weights[at] == (empty ? 0 : problem.weights[row]));
      }
      CHECK(right == selection.count);
    }
  }
}

TEST_CASE("Each centre is the first row to arrive in its round", "[cpu]") {
  const Problem problem = mixed_problem();
  const int64_t rows = problem.table.rows;
  const auto columns = static_cast<int>(problem.table.columns);
  Prepared prepared(problem, gpuem::Type::kF64, gpuem::cpu::supported_kernels().front(), 3);
  Matrix values(rows, columns);
  Vector weights(rows);
  prepared.rows->unpack({rows}, view(values), view(weights), prepared.context);
  const Vector means(columns, 0.5);
  const Vector scales(columns, 2);
  const gpuem::Seeding seeding{4, 2, 4, columns, 9, means.data(), scales.data()};
  Matrix centres(seeding.starts * seeding.components, columns);
  prepared.rows->draw_centres({rows}, seeding, centres.values.data(), prepared.context);

  for (int start = 0; start < seeding.starts; ++start) {
    Vector nearest(rows, HUGE_VAL);
    for (int round = 0; round < seeding.components; ++round) {
      std::pair<float, int64_t> first{HUGE_VALF, 0};
      const double* centre = &centres(start * seeding.components + round, 0);
      for (int64_t row = 0; row < rows; ++row) {
        const double distance = round == 0 ? 1 : nearest[row];
        first = std::min(first, {seeding.arrival(start, round, row, weights[row], distance), row});
        nearest[row] = std::min(nearest[row], seeding.distance(&values(row, 0), centre, 1));
      }
      CHECK(same_cells(centre, &values(first.second, 0), columns));
    }
  }
}

}  // namespace test
