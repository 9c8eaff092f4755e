// What code shared by the host and the kernels needs.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GPUEM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define GPUEM_HOST_DEVICE inline
#endif

namespace gpuem {

using std::int64_t;

inline constexpr double kLog2Pi = 1.8378770664093454835606594728112;

template <class T>
GPUEM_HOST_DEVICE constexpr T ceil_div(T count, T step) {
  return (count + step - 1) / step;
}

template <class T>
GPUEM_HOST_DEVICE constexpr T round_up(T count, T step) {
  return ceil_div(count, step) * step;
}

/// The entries in a lower triangle of this order, which is also where row `order` of one starts.
GPUEM_HOST_DEVICE constexpr int triangle(int order) { return order * (order + 1) / 2; }

/// Where entry (i, j) of a symmetric matrix lies in its packed lower triangle.
GPUEM_HOST_DEVICE constexpr int packed(int i, int j) {
  return i >= j ? triangle(i) + j : triangle(j) + i;
}

}  // namespace gpuem
