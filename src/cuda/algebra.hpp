// Batched dense algebra on the GPU.
#pragma once

#include <memory>

#include "layout.hpp"
#include "runtime.hpp"

namespace gpuem::cuda {

enum class Transpose : std::uint8_t { kNeither, kLeft, kRight };

/// A cuSOLVER and a cuBLAS handle on the queue's stream. The libraries are loaded on first use, and
/// handles are kept for later calls, because making one takes tens of milliseconds.
class Algebra {
 public:
  explicit Algebra(const Queue& queue);

  /// Replaces each matrix by its Cholesky factor, and fills the whiteners.
  void factor(const kernels::Factors& factors) const;

  void multiply(const kernels::Matrices& left, const kernels::Matrices& right, Transpose transpose,
                const kernels::Matrices& out, int count) const;

  struct Handles;

 private:
  struct Shelve {
    void operator()(Handles* handles) const;
  };

  cudaStream_t stream_;
  std::unique_ptr<Handles, Shelve> handles_;
};

}  // namespace gpuem::cuda
