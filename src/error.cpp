#include "error.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "portable.hpp"

namespace gpuem {
namespace {

// Two names of this many bytes leave room for the rest of any message.
constexpr std::size_t kLongestName = 120;

/// As much of the UTF-8 text as fits, in whole characters.
std::string_view shortened(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return text;
  const auto continues = [](unsigned char byte) { return (byte & 0xC0U) == 0x80U; };
  while (bytes > 0 && continues(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

/// Fills a buffer, and takes nothing more after a part that did not fit.
class Writer {
 public:
  explicit Writer(std::span<char> out) : next_(out.data()), room_(out.size() - 1) { *next_ = '\0'; }

  void write(std::string_view text) {
    const std::string_view part = shortened(text, room_);
    next_ = std::ranges::copy(part, next_).out;
    *next_ = '\0';
    room_ = part.size() < text.size() ? 0 : room_ - part.size();
  }

  void write_number(std::int64_t number) {
    char digits[20];
    const std::string_view text(digits, std::to_chars(digits, std::end(digits), number).ptr);
    if (text.size() > room_) room_ = 0;
    write(text);
  }

  void write_name(std::string_view name) {
    write(shortened(name, kLongestName));
    if (name.size() > kLongestName) write("...");
  }

 private:
  char* next_;
  std::size_t room_;
};

}  // namespace

std::ostream& operator<<(std::ostream& text, Index index) {
  return text << kIndexMark << std::to_string(index.value);
}

std::ostream& operator<<(std::ostream& text, ColumnIndex column) {
  return text << kColumnMark << std::to_string(column.value);
}

void spell_out(const char* message, const Naming& naming, std::span<char> out) noexcept {
  constexpr char kMarks[] = {kIndexMark, kColumnMark, '\0'};
  const char* const end = message + std::strlen(message);
  Writer writer(out);
  while (true) {
    const char* const mark = message + std::strcspn(message, kMarks);
    writer.write({message, mark});
    if (mark == end) return;
    std::int64_t index = 0;
    message = std::from_chars(mark + 1, end, index).ptr;
    const bool listed =
        *mark == kColumnMark && index >= 0 && index < std::ssize(naming.column_names);
    const char* const name = listed ? naming.column_names[index] : nullptr;
    if (name != nullptr && *name != '\0') {
      writer.write_name(name);
    } else {
      writer.write_number(std::min(index, INT64_MAX - 1) + naming.index_base);
    }
  }
}

void fail_to_allocate(std::size_t bytes, const char* memory) {
  constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
  fail(Failure::kOutOfMemory, "out of ", memory, " memory: another ", ceil_div(bytes, kMebibyte),
       " MiB was needed");
}

}  // namespace gpuem
