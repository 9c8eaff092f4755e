// The floating-point mode of a pass.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gpuem::cpu {

/// The responsibilities of distant rows underflow, and many processors are slow with the results.
enum class Denormals : std::uint8_t { kFlush, kKeep };

/// While it lives, this thread rounds to nearest, traps nothing, and treats denormals as told.
class FloatMode {
 public:
  explicit FloatMode(Denormals denormals) : saved_(mode()) {
    set_mode(denormals == Denormals::kFlush ? kPlain | kFlush : kPlain);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { set_mode(saved_); }

 private:
#ifdef __x86_64__
  static constexpr std::uint64_t kPlain = 0x1F80;  // MXCSR with every exception masked
  static constexpr std::uint64_t kFlush = 0x8040;  // its FTZ and DAZ
  static std::uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kPlain = 0;
  static constexpr std::uint64_t kFlush = 1U << 24U;  // FPCR's FZ
  static std::uint64_t mode() {
    std::uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set_mode(std::uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "gpuem runs on x86-64 and AArch64"
#endif

  std::uint64_t saved_;
};

}  // namespace gpuem::cpu
