// Running out of host memory, at each allocation in turn.
#include <string_view>
#include <utility>

#include "allocations.hpp"
#include "support/backends.hpp"
#include "support/calls.hpp"

namespace test {
namespace {

using enum Function;

/// Everything that the last call returned, as numbers.
Vector results(const Calls& calls) {
  Vector values = calls.written;
  values.push_back(calls.out.loglik);
  values.push_back(calls.out.report.loglik);
  gpuem_estep(calls.out.data != nullptr ? calls.out.data : calls.data,
              calls.out.model != nullptr ? calls.out.model : calls.model, nullptr,
              &values.emplace_back(), nullptr);
  return values;
}

/// The results of a call with memory enough.
Vector undisturbed(Calls& calls, Function function) {
  REQUIRE(calls.run(function) == GPUEM_OK);
  Vector values = results(calls);
  calls.reset_outputs();
  return values;
}

/// Makes the call under the shortage, and returns whether that was reached.
bool check_under(const Shortage& shortage, Calls& calls, Function function, const Vector& expected,
                 std::string_view words) {
  start_watching(shortage);
  const gpuem_status status = calls.run(function);
  const Allocations seen = stop_watching();
  CAPTURE(shortage.first, shortage.last, calls.call.message);
  if (status == GPUEM_OK) {  // some memory, such as that of a sort, is only a help
    REQUIRE((results(calls) == expected));
  } else {
    REQUIRE(status == GPUEM_OUT_OF_MEMORY);
    REQUIRE(std::string_view(calls.call.message).find(words) != std::string_view::npos);
    REQUIRE(seen.kept == 0);
    REQUIRE((calls.out.data == nullptr && calls.out.model == nullptr));
  }
  calls.reset_outputs();
  return seen.refused;
}

/// The CUDA runtime is linked in too, and its own calls to malloc are not ours to test.
Shortage watch(const Calls& calls) {
  return {.with_malloc = calls.data_options.device == GPUEM_CPU};
}

/// Fails each allocation alone, and then with all that follow it. Returns how many there were.
int64_t check_each_allocation(Calls& calls, Function function) {
  CAPTURE(function);
  const Vector expected = undisturbed(calls, function);
  Shortage shortage = watch(calls);
  for (shortage.first = 0;; ++shortage.first) {
    shortage.last = INT64_MAX;
    check_under(shortage, calls, function, expected, "out of host memory");
    shortage.last = shortage.first;
    if (!check_under(shortage, calls, function, expected, "out of host memory")) break;
  }
  CHECK((undisturbed(calls, function) == expected));
  return shortage.first;
}

void forget_start(Calls& calls) {
  calls.fit_options.start_weights = nullptr;
  calls.fit_options.start_means = nullptr;
  calls.fit_options.start_covariances = nullptr;
}

}  // namespace

BACKEND_TEST_CASE("Any allocation may fail, without a leak or a lasting effect", "[guest]") {
  for (const Recipe& recipe :
       {Recipe{.rows = 60, .columns = 3, .components = 2, .missing = 0.2}, Recipe{.rows = 90,
                                                                                  .columns = 18,
                                                                                  .components = 2,
                                                                                  .missing = 0.3,
                                                                                  .patterns = 2,
                                                                                  .rare = 0.1}}) {
    INFO(recipe);
    Calls calls(recipe, device);
    calls.fit_options.max_iterations = 3;
    for (const Function function : kFunctions) {
      CHECK((check_each_allocation(calls, function) > 0 || function == kModelGet));
    }
  }
}

BACKEND_TEST_CASE("Any allocation may fail in a fit from several starts", "[guest]") {
  Calls calls({.rows = 60, .columns = 3, .components = 2, .missing = 0.2}, device);
  for (int64_t i = 0; i < 60; ++i) calls.problem.table(i, 2) = 1;  // so that flags are made too
  const Data constant(calls.problem.table, device);
  calls.data = constant.get();
  forget_start(calls);
  calls.fit_options.starts = 3;
  CHECK(check_each_allocation(calls, kFit) > 0);
}

TEST_CASE("Any allocation may fail in a call that starts threads", "[guest]") {
  Calls calls({.rows = 9000, .columns = 4, .components = 2, .missing = 0.2}, GPUEM_CPU);
  calls.call.threads = 3;
  for (const Function function : {kDataCreate, kEstep, kMstep, kSample}) {
    CHECK(check_each_allocation(calls, function) > 0);
  }
}

BACKEND_TEST_CASE("A call that succeeds keeps no memory but its handle", "[guest]") {
  Calls calls({.rows = 200, .columns = 5, .components = 2, .missing = 0.2}, device);
  forget_start(calls);
  for (const Function function : kFunctions) {
    CAPTURE(function);
    undisturbed(calls, function);
    start_watching(watch(calls));
    const gpuem_status status = calls.run(function);
    calls.reset_outputs();
    const Allocations seen = stop_watching();
    CHECK(status == GPUEM_OK);
    CHECK(seen.kept == 0);
  }
}

BACKEND_TEST_CASE("When a large block cannot be had, the message gives its size", "[guest]") {
  Calls calls({.rows = 140'000, .columns = 2, .components = 1, .missing = 0.2}, device);
  Shortage shortage = watch(calls);
  shortage.least_bytes = 1 << 20;
  int64_t large_blocks = 0;
  for (const Function function : kFunctions) {
    CAPTURE(function);
    const Vector expected = undisturbed(calls, function);
    shortage.first = shortage.last = 0;
    for (; check_under(shortage, calls, function, expected, " MiB was needed"); ++large_blocks) {
      shortage.last = ++shortage.first;
    }
  }
  // On a GPU, nothing that grows with the rows is on the host.
  CHECK((large_blocks > 0) == (device == GPUEM_CPU));
}

BACKEND_TEST_CASE("Limits are checked before anything but the message is allocated", "[guest]") {
  Calls calls({.rows = 20'000, .columns = 2, .components = 2}, device);
  const auto check_limit = [&](int64_t& size, int64_t limit, Function function) {
    CAPTURE(function, limit);
    const int64_t legal = std::exchange(size, limit + 1);
    start_watching(watch(calls));
    const gpuem_status status = calls.run(function);
    const Allocations seen = stop_watching();
    size = legal;
    CHECK(status == GPUEM_LIMIT_EXCEEDED);
    CHECK(seen.wanted <= 2 * size_t{GPUEM_MESSAGE_SIZE});
  };
  for_each_limit(calls, check_limit);
}

}  // namespace test
