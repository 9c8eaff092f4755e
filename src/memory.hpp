// Host memory that says how much was wanted when it runs out.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "error.hpp"

namespace gpuem {

/// Aligns to a cache line. Like `new T[n]`, it leaves numbers uninitialised unless given a value.
template <class T>
struct Allocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  Allocator() = default;
  template <class U>
  explicit Allocator(const Allocator<U>& /*other*/) {}

  T* allocate(std::size_t count) {
    void* memory = ::operator new(count * sizeof(T), kAlignment, std::nothrow);
    if (memory == nullptr) fail_to_allocate(count * sizeof(T), "host");
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) { ::operator delete(memory, kAlignment); }
  template <class U>
  void construct(U* at) {
    ::new (static_cast<void*>(at)) U;
  }
  friend bool operator==(Allocator /*a*/, Allocator /*b*/) { return true; }
};

/// For anything whose size grows with the data or the model.
template <class T>
using Buffer = std::vector<T, Allocator<T>>;

}  // namespace gpuem
