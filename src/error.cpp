#include "error.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "portable.hpp"

namespace gpuem {

std::ostream& operator<<(std::ostream& text, Index index) {
  return text << kIndexMark << std::to_string(index.value);
}

void number_indices(const char* message, int base, char* out, std::size_t size) noexcept {
  char* const last = out + size - 1;
  while (*message != '\0' && out < last) {
    if (*message != kIndexMark) {
      *out++ = *message++;
      continue;
    }
    char* rest = nullptr;
    const long long index = std::min(std::strtoll(message + 1, &rest, 10), LLONG_MAX - 1);
    const auto written = std::to_chars(out, last, index + base);
    if (written.ec != std::errc()) break;
    out = written.ptr;
    message = rest;
  }
  *out = '\0';
}

void fail_to_allocate(std::size_t bytes, const char* memory) {
  constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
  fail(Failure::kOutOfMemory, "out of ", memory, " memory: another ", ceil_div(bytes, kMebibyte),
       " MiB was needed");
}

}  // namespace gpuem
