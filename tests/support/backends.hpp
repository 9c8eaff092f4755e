// Runs one test body on every back end.
#pragma once

#include <catch2/catch_test_macros.hpp>

#include "gpuem.h"

namespace test {

/// Ends the test as skipped if no GPU can be used.
void skip_without_gpu();

}  // namespace test

/// Like TEST_CASE, but makes two cases, tagged [cpu] and [gpu], whose body sees `device` as
/// GPUEM_CPU or GPUEM_CUDA. Select them with `gpuem_tests "~[gpu]"` and `gpuem_tests "[gpu]"`.
#define BACKEND_TEST_CASE(name, tags) \
  BACKEND_TEST_CASE_WITH(INTERNAL_CATCH_UNIQUE_NAME(backend_test_), name, tags)

#define BACKEND_TEST_CASE_WITH(body, name, tags)              \
  static void body(int32_t device);                           \
  TEST_CASE(name " (CPU)", tags "[cpu]") { body(GPUEM_CPU); } \
  TEST_CASE(name " (GPU)", tags "[gpu]") {                    \
    test::skip_without_gpu();                                 \
    body(GPUEM_CUDA);                                         \
  }                                                           \
  static void body(int32_t device)
