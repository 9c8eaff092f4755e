#include "staging.hpp"

#include <algorithm>

#include "gpu.hpp"
#include "memory.hpp"

namespace gpuem {
namespace {

std::size_t bytes_of(const Array& array) { return array.size() * size_of(array.type); }

void copy_in_place(const Array& to, const Array& from, Context& context) {
  if (to.place == kHost) {
    copy_on_host(to, from);
  } else {
    gpu::copy_on_device(to, from, context);
  }
}

bool same_layout(const Array& a, const Array& b) {
  for (int axis = 0; axis < 3; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.type == b.type;
}

}  // namespace

void copy(const Array& to, const Array& from, Context& context) {
  if (to.place == from.place) return copy_in_place(to, from, context);
  Staging source_side(from.place, context);
  Staging target_side(to.place, context);
  Array source = from;
  if (!is_contiguous(from)) {
    source = source_side.temporary(from);
    copy_in_place(source, from, context);
  }
  const bool direct = same_layout(to, source);
  const Array target = direct ? to : target_side.temporary(source);
  gpu::copy_bytes(target.data, source.data, bytes_of(source), std::max(to.place, from.place),
                  context);
  if (!direct) copy_in_place(to, target, context);
}

Array Staging::temporary(const Array& like) {
  if (place_ == kHost) {
    const auto buffer = std::make_shared<Buffer<char>>(bytes_of(like));
    memory_.emplace_back(buffer, buffer->data());
  } else {
    memory_.push_back(gpu::allocate(bytes_of(like), place_, context_));
  }
  return packed_like(like, memory_.back().get(), place_);
}

Array Staging::input(const Array& array) {
  if (!array || array.place == place_) return array;
  const Array local = temporary(array);
  copy(local, array, context_);
  return local;
}

Array Staging::output(const Array& array) {
  if (!array || array.place == place_) return array;
  return deliveries_.emplace_back(array, temporary(array)).second;
}

void Staging::deliver() {
  for (const auto& [to, from] : deliveries_) copy(to, from, context_);
}

}  // namespace gpuem
