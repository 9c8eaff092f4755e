// Reads files, and replaces them atomically. A failure gives the system's reason.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace gpuem::store {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

class InputFile {
 public:
  explicit InputFile(const char* path);

  /// Returns how many bytes were read: 0 at the end.
  std::size_t read(std::span<char> bytes);

 private:
  std::unique_ptr<std::FILE, CloseFile> file_;
};

/// A temporary file beside the target, which takes its place on `commit` and is otherwise removed.
class ReplacementFile {
 public:
  explicit ReplacementFile(const char* path);
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  ~ReplacementFile();

  void write(std::string_view text);

  /// The contents are on the disk before the target changes.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path folder_;
  std::filesystem::path temporary_;  // empty once it is the target
  std::unique_ptr<std::FILE, CloseFile> file_;
};

}  // namespace gpuem::store
