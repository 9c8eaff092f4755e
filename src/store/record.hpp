// The syntax of our files: one JSON object of numbers, strings and rectangular arrays of either.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "memory.hpp"
#include "store/files.hpp"

namespace gpuem::store {

/// The most bytes in a string.
inline constexpr std::size_t kLongestText = 65535;

/// Holds numbers or texts, in row-major order.
struct Field {
  std::string name;
  std::vector<std::int64_t> shape;  // up to three lengths, none of them 0; empty for one value
  Buffer<double> numbers;
  std::vector<std::string> texts;
};

using Record = std::vector<Field>;

/// The field of that name, or null.
const Field* find(const Record& record, std::string_view name);

bool is_utf8(const std::string& text);

/// The start of UTF-8 text from a file, quoted and safe to put in a message.
std::string excerpt(const std::string& text);

/// The numbers are finite and the texts are UTF-8.
void write_record(const Record& record, ReplacementFile& file);

/// Given the fields so far and the name of the next, the most values that it may hold. By failing
/// it stops the reading.
using Capacity = std::function<std::int64_t(const Record&, const std::string&)>;

/// Memory grows only with the values that `capacity` lets through.
Record read_record(InputFile& file, const Capacity& capacity);

}  // namespace gpuem::store
