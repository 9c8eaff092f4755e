// The H100's matrix product, in which a group of four warps adds a 64 x 16 times a 16 x 64 matrix
// of fp16 to one of f32, while the warps go on. An f32 operand is taken as two fp16 parts.
//
// Warp w has rows 16w to 16w + 15 of the left and of the sum. With g = lane / 4 and t = lane % 4, a
// lane holds columns 2t and 2t + 1 of
//
//     the left's block of 8 columns h:  row g in word 2h, and row g + 8 in word 2h + 1
//     the sum's block of 8 columns b:   row g at 4b, and row g + 8 at 4b + 2
//
// The right lies in shared memory: word `lane` of its line 2b + h has rows 8h + 2t and 8h + 2t + 1
// of column 8b + g.
#pragma once

#include <cuda_fp16.h>

#include "mma.cuh"

namespace gpuem::kernels {

inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupThreads = kGroupWarps * kWarp;
inline constexpr int kGroupDepth = 16;
inline constexpr int kGroupOrder = 64;

using GroupLeft = unsigned[4];
using GroupSums = float[32];

struct alignas(128) GroupRight {
  unsigned lines[16][kWarp];
};

/// The compiler can tell that all lanes agree on this, which the product needs.
__device__ __forceinline__ int uniform_warp_id() { return __shfl_sync(kAllLanes, warp_id(), 0); }

/// Two numbers as the sums of two fp16 parts, which keep 22 bits down to 1/4, and multiples of
/// 2^-24 below that. Past 65504 they are not finite.
struct Halves {
  __device__ __forceinline__ Halves(float first, float second)
      : high(__floats2half2_rn(first, second)),
        low(__floats2half2_rn(first - __low2float(high), second - __high2float(high))) {}

  __half2 high;
  __half2 low;
};

__device__ __forceinline__ unsigned word_of(const __half2& pair) {
  return reinterpret_cast<const unsigned&>(pair);
}

/// Between writing to shared memory, and the barrier after which products read it.
__device__ __forceinline__ void expose_to_products() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// One thread asks for so many values to be brought to L2. They are whole units of 16 bytes.
__device__ __forceinline__ void fetch_to_l2(const float* values, int count) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(values), "r"(4 * count));
}

/// A barrier of its own for some warps of a block.
struct Team {
  __device__ __forceinline__ void meet() const {
    asm volatile("bar.sync %0, %1;" ::"r"(number + 1), "r"(threads) : "memory");
  }

  /// Also lets products read what the threads have written to shared memory.
  __device__ __forceinline__ void publish() const {
    expose_to_products();
    meet();
  }

  int number;
  int threads;
};

/// Keeps the compiler from moving work on these registers across the start or end of products.
__device__ __forceinline__ void pin(float& word) { asm volatile("" : "+f"(word)::"memory"); }
__device__ __forceinline__ void pin(unsigned& word) { asm volatile("" : "+r"(word)::"memory"); }

template <class Word, int kCount>
__device__ __forceinline__ void pin(Word (&words)[kCount]) {
#pragma unroll
  for (Word& word : words) pin(word);
}

/// Runs the products that `queue` asks for, which use no registers but these, and waits for them.
template <class Queue, class... Registers>
__device__ __forceinline__ void run_products(Queue queue, Registers&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  queue();
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
  (pin(registers), ...);
}

/// To all 64 columns of the sums, or to their first or second half. A run of products does not mix
/// halves with wholes, or the compiler would wait after each.
template <int kColumns = kGroupOrder, int kHalf = 0>
__device__ __forceinline__ void multiply_add(GroupSums& sums, const GroupLeft& left,
                                             const GroupRight& right) {
  // In units of 16 bytes: the address, and the steps from line to line and from block to block.
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(&right));
  const std::uint64_t descriptor =
      std::uint64_t{16} << 32U | (address / 16 + (8U << 16U) + kHalf * (sizeof right / 32));
#define GPUEM_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define GPUEM_SIXTEEN(i) \
  GPUEM_FOUR(i), GPUEM_FOUR((i) + 4), GPUEM_FOUR((i) + 8), GPUEM_FOUR((i) + 12)
  if constexpr (kColumns < kGroupOrder) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 "
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20, 1, 1, 1, "
        "0;"
        : GPUEM_SIXTEEN(16 * kHalf)
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
        : GPUEM_SIXTEEN(0), GPUEM_SIXTEEN(16)
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(descriptor));
  }
#undef GPUEM_SIXTEEN
#undef GPUEM_FOUR
}

/// Makes the warp's rows of a left operand the columns from 16 * warp on of a right one.
__device__ __forceinline__ void store_transposed(GroupRight& right, int warp,
                                                 const GroupLeft& left) {
  const auto address =
      static_cast<unsigned>(__cvta_generic_to_shared(right.lines + 4 * warp)) + 16 * lane_id();
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address),
               "r"(left[0]), "r"(left[2]), "r"(left[1]), "r"(left[3])
               : "memory");
}

}  // namespace gpuem::kernels
