// What passes between the host and the GPU in a pass: mixtures one way, and statistics the other.
#pragma once

#include <span>

#include "backend.hpp"
#include "buffers.hpp"

namespace gpuem::cuda {

class Exchange {
 public:
  /// The counts are of doubles.
  Exchange(int device, Context& context, int64_t sent, int64_t received)
      : device_(device), context_(context), sent_(sent), received_(received) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  /// After a failure, the GPU may still be using the pinned memory, so this waits for it.
  ~Exchange();

  /// Starts a pass, by laying out the mixtures in `sent` as kernels::Mixtures.
  void begin(std::span<const Mixture* const> mixtures, const Job& job);

  /// Says that the pass's work has been waited for.
  void end() { running_ = false; }

  [[nodiscard]] double* sent() const { return sent_.data(); }
  [[nodiscard]] double* received() const { return received_.data(); }

 private:
  int device_;
  Context& context_;
  PinnedMemory sent_;
  PinnedMemory received_;
  bool running_ = false;
};

}  // namespace gpuem::cuda
