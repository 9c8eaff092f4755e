#include "array.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace gpuem {

AxisOrder axis_order(const Array& array) {
  AxisOrder order = {{0, 1, 2}};
  const auto rank = [&](int axis) {
    return std::pair(array.shape[axis] == 1 ? INT64_MAX : std::abs(array.strides[axis]), -axis);
  };
  std::ranges::sort(order.axis, [&](int a, int b) { return rank(a) > rank(b); });
  return order;
}

Array packed_like(const Array& like, void* data, int place) {
  Array result = like;
  result.data = data;
  result.place = place;
  const AxisOrder order = axis_order(like);
  int64_t stride = 1;
  for (int i = 2; i >= 0; --i) {
    result.strides[order.axis[i]] = stride;
    stride *= like.shape[order.axis[i]];
  }
  return result;
}

bool is_contiguous(const Array& array) {
  const Array tight = packed_like(array, array.data, array.place);
  for (int axis = 0; axis < 3; ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != tight.strides[axis]) return false;
  }
  return true;
}

void copy_on_host(const Array& to, const Array& from) {
  const auto [outer, middle, inner] = axis_order(to).axis;
  const bool runs = to.type == from.type && to.strides[inner] == 1 && from.strides[inner] == 1;
  const auto bytes = static_cast<int64_t>(size_of(to.type));
  for (int64_t i = 0; i < to.shape[outer]; ++i) {
    for (int64_t j = 0; j < to.shape[middle]; ++j) {
      const int64_t target = i * to.strides[outer] + j * to.strides[middle];
      const int64_t source = i * from.strides[outer] + j * from.strides[middle];
      if (runs) {
        std::memcpy(static_cast<char*>(to.data) + target * bytes,
                    static_cast<const char*>(from.data) + source * bytes, to.shape[inner] * bytes);
        continue;
      }
      for (int64_t k = 0; k < to.shape[inner]; ++k) {
        to.store(target + k * to.strides[inner], from.load(source + k * from.strides[inner]));
      }
    }
  }
}

}  // namespace gpuem
