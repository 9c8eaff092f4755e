// Draws from each covariance type. models.cpp tests those from full covariances.
#include <catch2/catch_test_macros.hpp>

#include "structures.hpp"

namespace test {

TEST_CASE("Each covariance type draws what its full matrices would", "[models]") {
  for (const int32_t structure : {GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL}) {
    for (const int64_t columns : {1, 8, 19}) {
      CAPTURE(structure, columns);
      const Model model = random_model(3, columns, structure);
      const Sample drawn = sample(model, 500, 1);
      const Sample expected = sample(Model(model.mixture()), 500, 1);
      CHECK(drawn.labels == expected.labels);
      CHECK(difference(drawn.rows, expected.rows) <= 1e-14);
    }
  }
}

}  // namespace test
