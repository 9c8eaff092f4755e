// Highway compiles this file once for each target, and with it the files in simd/, which therefore
// have no include guards. Only Highway's headers are used, so that libgpuem does not need libhwy.
#include "cpu/kernels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

// The targets are the compiler's baseline and, on x86, AVX2 and AVX-512.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_BASELINE_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_IS_DEBUG_BUILD 0  // its assertions call into libhwy
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle): that is how it repeats
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

#include "cpu/simd/vectors.hpp"
// The others build on it.
#include "cpu/simd/blocks.hpp"
#include "cpu/simd/diagonal.hpp"
#include "cpu/simd/matrices.hpp"
#include "cpu/simd/pooled.hpp"
#include "cpu/simd/pull.hpp"
#include "cpu/simd/scatter.hpp"
#include "cpu/simd/softmax.hpp"
#include "cpu/simd/summary.hpp"
#include "cpu/simd/whiten.hpp"

HWY_AFTER_NAMESPACE();

namespace gpuem::cpu::HWY_NAMESPACE {
namespace {

template <class T>
DenseKernels<T> dense_kernels() {
  return {whiten<T>, scatter<T>, pull<T>, score_diagonal<T>, sum_diagonal<T>, centre<T>};
}

Kernels kernels() {
  return {.target = hwy::TargetName(HWY_TARGET),
          .lanes = kLanes<double>,
          .f32 = dense_kernels<float>(),
          .f64 = dense_kernels<double>(),
          .summarise = summarise,
          .softmax = softmax,
          .solve_blocks = solve_blocks,
          .add_blocks = add_blocks,
          .add_dots = add_dots,
          .score_differences = score_differences,
          .add_differences = add_differences,
          .multiply_add = multiply_add,
          .eliminate = eliminate};
}

}  // namespace
}  // namespace gpuem::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace gpuem::cpu {

std::span<const Kernels> supported_kernels() {
  static Kernels found[3];  // not on the heap, so that a call which fails keeps no memory
  static const std::span<const Kernels> supported = [] {
    std::size_t count = 0;
#if HWY_TARGETS & HWY_AVX3
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      found[count++] = N_AVX3::kernels();
    }
#endif
#if HWY_TARGETS & HWY_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
      found[count++] = N_AVX2::kernels();
    }
#endif
    found[count++] = HWY_STATIC_DISPATCH(kernels)();
    return std::span(found, count);
  }();
  return supported;
}

}  // namespace gpuem::cpu
#endif
