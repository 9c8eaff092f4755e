// Running out of device or pinned memory, and not allocating while iterating.
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "cuda/buffers.hpp"
#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/problems.hpp"

using namespace test;

namespace {

/// Counts allocations while it lives, and refuses the one with this number.
class Allocations {
 public:
  explicit Allocations(int refused = -1) {
    gpuem::cuda::refuse_allocation = [this, refused] { return count_++ == refused; };
  }
  Allocations(const Allocations&) = delete;
  Allocations& operator=(const Allocations&) = delete;
  ~Allocations() { gpuem::cuda::refuse_allocation = nullptr; }

  [[nodiscard]] int count() const { return count_; }

 private:
  int count_ = 0;
};

std::uint64_t bytes_in_use() {
  std::uint64_t bytes = 0;
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  REQUIRE(cudaMemPoolGetAttribute(gpuem::cuda::device(0).pool, cudaMemPoolAttrUsedMemCurrent,
                                  &bytes) == cudaSuccess);
  return bytes;
}

}  // namespace

TEST_CASE("Each GPU allocation may fail without harm", "[gpu][memory]") {
  skip_without_gpu();
  const Problem problem =
      generate({.rows = 300, .columns = GENERATE(4, 34), .components = 2, .missing = 0.2});
  FitOptions options;
  options.max_iterations = 3;
  const auto workflow = [&] {
    const Data data(problem.table, GPUEM_CUDA);
    const Model model = fit(data, 2, options).model;
    const Matrix responsibilities = estep(data, model).responsibilities;
    outer_products(data, model, responsibilities);
    return impute(data, mstep(data, model, describe(responsibilities)));
  };
  const std::uint64_t before = bytes_in_use();
  Matrix expected;
  int total = 0;
  {
    const Allocations allocations;
    expected = workflow();
    total = allocations.count();
  }
  REQUIRE(total > 10);
  for (int refused = 0; refused < total; ++refused) {
    CAPTURE(refused);
    try {
      const Allocations allocations(refused);
      workflow();
      FAIL("the refusal went unnoticed");
    } catch (const Failure& failure) {
      CHECK(failure.status == GPUEM_OUT_OF_MEMORY);
      CHECK_THAT(failure.what(), Catch::Matchers::ContainsSubstring("MiB was needed"));
    }
    CHECK(bytes_in_use() == before);
  }
  CHECK(workflow() == expected);
}

TEST_CASE("An allocation larger than the GPU is refused, and the next call works",
          "[gpu][memory]") {
  skip_without_gpu();
  const Problem problem = generate({.rows = 50, .columns = 3, .components = 1});
  const Data data(problem.table, GPUEM_CUDA);
  const double expected = loglik(data, Model(problem.truth));
  gpuem::Context context{nullptr, gpuem::Team(1)};
  gpuem::cuda::DeviceMemory memory;
  char* terabyte = nullptr;
  memory.reserve(terabyte, std::size_t{1} << 40U);
  CHECK_THROWS_WITH(memory.allocate(gpuem::cuda::Queue(0, context)),
                    "out of GPU memory: another 1048576 MiB was needed");
  CHECK(loglik(data, Model(problem.truth)) == expected);
}

TEST_CASE("More iterations make no more GPU allocations", "[gpu][memory]") {
  skip_without_gpu();
  const Problem problem =
      generate({.rows = 2000, .columns = GENERATE(4, 34), .components = 2, .missing = 0.4});
  const Data data(problem.table, GPUEM_CUDA);
  const auto count = [&](int64_t iterations) {
    const Allocations allocations;
    fit(data, 2, plain_em(problem.truth, iterations));
    return allocations.count();
  };
  CHECK(count(20) == count(2));
}
