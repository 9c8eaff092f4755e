// Failures, and messages whose indices are numbered only once the caller's convention is known.
#pragma once

#include <cstdint>
#include <exception>
#include <sstream>
#include <string>
#include <utility>

namespace gpuem {

/// The values are those of gpuem_status.
enum class Failure : std::int32_t {
  kNullPointer = 1,
  kInvalidArgument,
  kShapeMismatch,
  kNotFinite,
  kNotPositiveDefinite,
  kInvalidWeights,
  kNotEnoughData,
  kWrongMemory,
  kLimitExceeded,
  kNoGpu,
  kOutOfMemory,
  kCuda,
  kInternal,
  kFile,
  kDamagedFile,
  kNewerFile,
};

/// A row, column, component or label in a message, counted from 0.
struct Index {
  std::int64_t value;
};

/// Streams as this mark and then the digits.
inline constexpr char kIndexMark = '\x01';
std::ostream& operator<<(std::ostream& text, Index index);

/// The parts, streamed together. Pass the result through `number_indices` before a user sees it.
template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.exceptions(std::ios::badbit);
  (text << ... << parts);
  return text.str();
}

/// Writes the message into `out`, cut to `size` with its terminator, counting each Index from
/// `base`. Allocates nothing, so that it can report a lack of memory.
void number_indices(const char* message, int base, char* out, std::size_t size) noexcept;

class Error : public std::exception {
 public:
  Error(Failure failure, std::string text) : failure_(failure), text_(std::move(text)) {}
  [[nodiscard]] Failure failure() const { return failure_; }
  [[nodiscard]] const char* what() const noexcept override { return text_.c_str(); }

 private:
  Failure failure_;
  std::string text_;
};

template <class... Parts>
[[noreturn]] void fail(Failure failure, const Parts&... parts) {
  throw Error(failure, message(parts...));
}

/// `memory` is "host" or "GPU".
[[noreturn]] void fail_to_allocate(std::size_t bytes, const char* memory);

}  // namespace gpuem
