// Operations that fill each element of a strided array on its own.
//
// A thread owns an element, in the order of the output's memory, whose traffic bounds them.
#include "row_results.hpp"
#include "tables.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

/// Sets each element to `value(i, j, k)`.
template <class Value>
__device__ void fill(const Array& out, const AxisOrder& order, Value value) {
  const auto length = [&](int axis) {
    if (axis == 0) return out.shape[0];
    return axis == 1 ? out.shape[1] : out.shape[2];
  };
  const int64_t inner = length(order.axis[2]);
  const int64_t middle = length(order.axis[1]);
  for_each(out.size(), [&](int64_t index) {
    const int64_t line = index / inner;
    const auto along = [&](int axis) {
      if (axis == order.axis[2]) return index - line * inner;
      return axis == order.axis[1] ? line % middle : line / middle;
    };
    out.store(out.offset(along(0), along(1), along(2)), value(along(0), along(1), along(2)));
  });
}

__global__ void copy_kernel(Array to, AxisOrder order, Array from) { fill(to, order, from); }

__global__ void update_kernel(CellUpdate update, AxisOrder order) {
  fill(update.target, order,
       [&](int64_t row, int64_t column, int64_t /*depth*/) { return update.value(row, column); });
}

__global__ void outer_kernel(Array rows, const double* mean, Array responsibilities, int component,
                             Array outer, AxisOrder order) {
  fill(outer, order, [&](int64_t row, int64_t a, int64_t b) {
    return outer_product(responsibilities(row, component), rows(row, a) - mean[a],
                         rows(row, b) - mean[b]);
  });
}

}  // namespace

void copy_array(const Array& to, const Array& from, cudaStream_t stream) {
  copy_kernel<<<blocks_for(to.size()), kThreads, 0, stream>>>(to, axis_order(to), from);
}

void update_cells(const CellUpdate& update, cudaStream_t stream) {
  update_kernel<<<blocks_for(update.target.size()), kThreads, 0, stream>>>(
      update, axis_order(update.target));
}

void outer_products(const Array& rows, const double* mean, const Array& responsibilities,
                    int component, const Array& outer, cudaStream_t stream) {
  outer_kernel<<<blocks_for(outer.size()), kThreads, 0, stream>>>(
      rows, mean, responsibilities, component, outer, axis_order(outer));
}

}  // namespace gpuem::kernels
