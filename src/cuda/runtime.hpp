// CUDA's errors and devices.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "context.hpp"

namespace gpuem::cuda {

/// Throws unless `status` is success. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

/// Why no GPU can be used, or null.
const char* obstacle() noexcept;

/// Makes a device current, and then the caller's again.
class DeviceScope {
 public:
  explicit DeviceScope(int device) noexcept;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;
};

/// A GPU, and the sizes at which the back end divides its work there.
struct Device {
  int number;
  int multiprocessors;
  int shared_bytes;             // the most dynamic shared memory for a block
  std::size_t workspace_bytes;  // for each of a pass's larger working arrays
  int chunk_rows;
  bool warp_groups;     // whether it runs the kernels of halves.hpp
  bool double_tensors;  // whether it has tensor cores that are quick in f64
  cudaMemPool_t pool;
  std::uint64_t idle_bytes;  // that the pool keeps between calls
  cudaStream_t disposal;     // frees memory that has outlived its call
};

/// Lives as long as the process. Tests lower its sizes to reach the paths of large problems.
Device& device(int number);

/// Tells the pool that so many more bytes, or fewer, belong to data that outlives calls. A pool
/// gives back what is idle once it holds more than its threshold in all, so that has to follow.
void count_lasting(int number, std::int64_t bytes) noexcept;

/// Where a call's work is queued. The device is current while this lives.
class Queue {
 public:
  Queue(int number, const Context& context)
      : device_(cuda::device(number)),
        scope_(number),
        stream_(static_cast<cudaStream_t>(context.stream)) {
    device_.workspace_bytes = std::min(device_.workspace_bytes, context.workspace_bytes);
  }

  /// With the call's limit on its workspace.
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  /// In any direction. Pageable host memory may be reused as soon as this returns.
  template <class T>
  void copy(T* to, const T* from, std::size_t count) const {
    copy_bytes(to, from, count * sizeof(T));
  }

  template <class T>
  void set_bytes(T* to, int byte, std::size_t count) const {
    check(cudaMemsetAsync(to, byte, count * sizeof(T), stream_), "clearing memory");
  }

  /// Waits for the work, and reports any launch that failed.
  void wait() const;

 private:
  void copy_bytes(void* to, const void* from, std::size_t bytes) const;

  Device device_;
  DeviceScope scope_;
  cudaStream_t stream_;
};

}  // namespace gpuem::cuda
