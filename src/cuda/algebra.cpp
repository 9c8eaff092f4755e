#include "algebra.hpp"

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <mutex>
#include <utility>

#include "error.hpp"
#include "libraries.hpp"
#include "pass.hpp"

namespace gpuem::cuda {
namespace {

#define GPUEM_SYMBOL(library, name) reinterpret_cast<decltype(&(name))>(find_symbol(library, #name))

/// The type of cublasGemmStridedBatchedEx, whose name is overloaded.
using MixedProduct = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                    int, const void*, const void*, cudaDataType, int, long long,
                                    const void*, cudaDataType, int, long long, const void*, void*,
                                    cudaDataType, int, long long, int, cublasComputeType_t,
                                    cublasGemmAlgo_t);

struct Blas {
  void* library = open_library("cublas", CUBLAS_VER_MAJOR);
  decltype(&cublasCreate_v2) create = GPUEM_SYMBOL(library, cublasCreate_v2);
  decltype(&cublasSetStream_v2) set_stream = GPUEM_SYMBOL(library, cublasSetStream_v2);
  decltype(&cublasDtrsmBatched) solve = GPUEM_SYMBOL(library, cublasDtrsmBatched);
  decltype(&cublasDgemmStridedBatched) multiply = GPUEM_SYMBOL(library, cublasDgemmStridedBatched);
  MixedProduct* multiply_mixed =
      reinterpret_cast<MixedProduct*>(find_symbol(library, "cublasGemmStridedBatchedEx"));
};

struct Solver {
  void* library = open_library("cusolver", CUSOLVER_VER_MAJOR);
  decltype(&cusolverDnCreate) create = GPUEM_SYMBOL(library, cusolverDnCreate);
  decltype(&cusolverDnSetStream) set_stream = GPUEM_SYMBOL(library, cusolverDnSetStream);
  decltype(&cusolverDnDpotrfBatched) factor = GPUEM_SYMBOL(library, cusolverDnDpotrfBatched);
};

template <class Library>
const Library& loaded() {
  static const Library library;
  return library;
}

void check_status(int status, bool out_of_memory, const char* library) {
  if (status == 0) return;
  cudaGetLastError();
  if (out_of_memory) fail(Failure::kOutOfMemory, "out of GPU memory in ", library);
  fail(Failure::kCuda, library, " failed with status ", status);
}

void require(cublasStatus_t status) {
  check_status(status, status == CUBLAS_STATUS_ALLOC_FAILED, "cuBLAS");
}

void require(cusolverStatus_t status) {
  check_status(status, status == CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER");
}

}  // namespace

/// Never destroyed: at exit the libraries may be gone already.
struct Algebra::Handles {
  int device;
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  Handles* next = nullptr;
};

namespace {

std::mutex spare_lock;
Algebra::Handles* spare_handles = nullptr;

Algebra::Handles* take_handles(int device) {
  const std::scoped_lock guard(spare_lock);
  for (Algebra::Handles** link = &spare_handles; *link != nullptr; link = &(*link)->next) {
    if ((*link)->device == device) return std::exchange(*link, (*link)->next);
  }
  return new Algebra::Handles{device};
}

}  // namespace

void Algebra::Shelve::operator()(Handles* handles) const {
  const std::scoped_lock guard(spare_lock);
  handles->next = std::exchange(spare_handles, handles);
}

Algebra::Algebra(const Queue& queue)
    : stream_(queue.stream()), handles_(take_handles(queue.device().number)) {
  if (handles_->blas == nullptr) require(loaded<Blas>().create(&handles_->blas));
  require(loaded<Blas>().set_stream(handles_->blas, stream_));
}

void Algebra::factor(const kernels::Factors& factors) const {
  const int n = factors.factors.order;
  const double one = 1;
  const auto& solver = loaded<Solver>();
  if (handles_->solver == nullptr) require(solver.create(&handles_->solver));
  require(solver.set_stream(handles_->solver, stream_));
  kernels::point_at_factors(factors, stream_);
  require(solver.factor(handles_->solver, CUBLAS_FILL_MODE_LOWER, n, factors.pointers, n,
                        factors.failures, factors.count));
  kernels::ready_whiteners(factors, stream_);
  require(loaded<Blas>().solve(handles_->blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER,
                               CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, n, &one, factors.pointers, n,
                               factors.pointers + factors.count, n, factors.count));
}

void Algebra::multiply(const kernels::Matrices& left, const kernels::Matrices& right,
                       Transpose transpose, const kernels::Matrices& out, int count) const {
  const int n = out.order;
  const double one = 1;
  const double zero = 0;
  require(loaded<Blas>().multiply(
      handles_->blas, transpose == Transpose::kLeft ? CUBLAS_OP_T : CUBLAS_OP_N,
      transpose == Transpose::kRight ? CUBLAS_OP_T : CUBLAS_OP_N, n, n, n, &one, left.data, n,
      left.stride, right.data, n, right.stride, &zero, out.data, n, out.stride, count));
}

void Algebra::multiply(const Product& product) const {
  const auto operation = [&](Transpose side) {
    return product.transpose == side ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  const float zero = 0;
  const Product::Matrix& left = product.left;
  const Product::Matrix& right = product.right;
  const Product::Matrix& out = product.out;
  require(loaded<Blas>().multiply_mixed(
      handles_->blas, operation(Transpose::kLeft), operation(Transpose::kRight), product.rows,
      product.columns, product.depth, &product.scale, left.data, CUDA_R_16F, left.pitch,
      left.stride, right.data, CUDA_R_16F, right.pitch, right.stride, &zero, out.data, CUDA_R_32F,
      out.pitch, out.stride, product.count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

}  // namespace gpuem::cuda
