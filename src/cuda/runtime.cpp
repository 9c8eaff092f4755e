#include "runtime.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "bypass.hpp"
#include "error.hpp"

namespace gpuem::cuda {
namespace {

int attribute(cudaDeviceAttr which, int number) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, number), "reading the GPU's attributes");
  return value;
}

Device open_device(int number) {
  constexpr int kStaticSharedBytes = 1024;
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "opening the GPU");
  Device device{
      .number = number,
      .multiprocessors = attribute(cudaDevAttrMultiProcessorCount, number),
      .shared_bytes =
          attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, number) - kStaticSharedBytes,
      .workspace_bytes = std::min(total / 64, std::size_t{1} << 29U),
      .chunk_rows = 1 << 26,
      .warp_groups = attribute(cudaDevAttrComputeCapabilityMajor, number) == 9,
      .double_tensors = attribute(cudaDevAttrComputeCapabilityMajor, number) >= 8 &&
                        attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio, number) <= 4};
  // A pool of our own, so that the host program's settings stay as they are. It keeps a little
  // memory between calls, because mapping memory takes longer than a small fit.
  const cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned,
                                    .location = {cudaMemLocationTypeDevice, number}};
  check(cudaMemPoolCreate(&device.pool, &properties), "making a memory pool");
  device.idle_bytes = total / 32;
  check(cudaMemPoolSetAttribute(device.pool, cudaMemPoolAttrReleaseThreshold, &device.idle_bytes),
        "making a memory pool");
  check(cudaStreamCreateWithFlags(&device.disposal, cudaStreamNonBlocking), "making a stream");
  return device;
}

struct Opened {
  Device device;
  std::int64_t lasting_bytes = 0;
};

std::mutex devices_lock;

std::map<int, Opened>& devices() {
  static auto& all = *new std::map<int, Opened>;  // finalizers may outlive static destructors
  return all;
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would meet it again
  if (status == cudaErrorNoKernelImageForDevice) {
    fail(Failure::kNoGpu, "libgpuem has no code for this GPU: rebuild it on this machine, or with ",
         "the GPU's architecture in CMAKE_CUDA_ARCHITECTURES");
  }
  fail(status == cudaErrorMemoryAllocation ? Failure::kOutOfMemory : Failure::kCuda,
       "CUDA failed while ", doing, ": ", cudaGetErrorString(status));
}

const char* obstacle() noexcept {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return "no NVIDIA driver was found that is as new as the CUDA toolkit of this build";
  }
  if (status != cudaSuccess) return cudaGetErrorString(status);
  static const pid_t owner = getpid();
  return getpid() == owner ? nullptr : "CUDA does not work in a child forked after it has started";
}

DeviceScope::DeviceScope(int device) noexcept {
  int current = -1;
  // A failure here recurs at the next checked call.
  if (cudaGetDevice(&current) == cudaSuccess && current != device) previous_ = current;
  cudaSetDevice(device);
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

Device& device(int number) {
  const std::scoped_lock guard(devices_lock);
  const auto found = devices().find(number);
  if (found != devices().end()) return found->second.device;
  const DeviceScope scope(number);
  return devices().emplace(number, Opened{open_device(number)}).first->second.device;
}

void count_lasting(int number, std::int64_t bytes) noexcept {
  constexpr std::int64_t kStep = 1 << 26;  // so that small tables make no call
  const std::scoped_lock guard(devices_lock);
  auto& [opened, lasting] = devices().find(number)->second;
  const std::int64_t before = std::exchange(lasting, lasting + bytes);
  if (lasting / kStep == before / kStep) return;
  std::uint64_t threshold = opened.idle_bytes + lasting / kStep * kStep;
  cudaMemPoolSetAttribute(opened.pool, cudaMemPoolAttrReleaseThreshold, &threshold);
}

void Queue::copy_bytes(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0 || Bypass::take(to, from, bytes, stream_)) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copying");
}

void Queue::wait() const {
  const cudaError_t launched = cudaGetLastError();
  check(cudaStreamSynchronize(stream_), "running kernels");
  check(launched, "launching a kernel");
}

}  // namespace gpuem::cuda
