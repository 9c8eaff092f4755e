// Batched dense algebra on the GPU.
#pragma once

#include <memory>

#include "layout.hpp"
#include "runtime.hpp"

namespace gpuem::cuda {

enum class Transpose : std::uint8_t { kNeither, kLeft, kRight };

/// out = scale * left * right for `count` sets of column-major matrices: fp16 factors whose
/// products add up in f32.
struct Product {
  struct Matrix {
    void* data;
    int pitch;       // from one column to the next
    int64_t stride;  // from one set to the next
  };

  Matrix left;
  Matrix right;
  Matrix out;
  int rows;
  int columns;
  int depth;
  Transpose transpose = Transpose::kNeither;
  float scale = 1;
  int count = 1;
};

/// A cuBLAS and a cuSOLVER handle on the queue's stream. cuSOLVER, which few models need, is loaded
/// by the first `factor`. Handles are kept for later calls, because making one takes tens of
/// milliseconds.
class Algebra {
 public:
  explicit Algebra(const Queue& queue);

  /// Replaces each matrix by its Cholesky factor, and fills the whiteners.
  void factor(const kernels::Factors& factors) const;

  void multiply(const kernels::Matrices& left, const kernels::Matrices& right, Transpose transpose,
                const kernels::Matrices& out, int count) const;

  void multiply(const Product& product) const;

  struct Handles;

 private:
  struct Shelve {
    void operator()(Handles* handles) const;
  };

  cudaStream_t stream_;
  std::unique_ptr<Handles, Shelve> handles_;
};

}  // namespace gpuem::cuda
