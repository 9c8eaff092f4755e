#include "store/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <string>
#include <system_error>

#include "error.hpp"

namespace gpuem::store {
namespace {

[[noreturn]] void refuse(int error = errno) {
  fail(Failure::kFile, std::generic_category().message(error));
}

/// Follows links, so that saving through one changes the file and keeps the link.
std::filesystem::path replaceable(const char* path) {
  struct stat existing = {};
  if (stat(path, &existing) == 0) {
    if (S_ISDIR(existing.st_mode)) refuse(EISDIR);
    // Renaming would replace a device, a pipe or a write-protected file without complaint.
    if (!S_ISREG(existing.st_mode)) fail(Failure::kFile, "it is not a regular file");
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) refuse();
  }
  std::error_code error;
  std::filesystem::path target = std::filesystem::absolute(path, error);
  if (!error) target = std::filesystem::weakly_canonical(target, error);
  if (error) refuse(error.value());
  return target;
}

std::string temporary_name() {
  std::random_device entropy;
  return ".gpuem-" + std::to_string(entropy()) + "-" + std::to_string(entropy()) + ".tmp";
}

}  // namespace

InputFile::InputFile(const char* path) : file_(std::fopen(path, "rbe")) {
  if (!file_) refuse();
}

std::size_t InputFile::read(std::span<char> bytes) {
  const std::size_t count = std::fread(bytes.data(), 1, bytes.size(), file_.get());
  if (std::ferror(file_.get()) != 0) refuse();
  return count;
}

ReplacementFile::ReplacementFile(const char* path)
    : target_(replaceable(path)),
      folder_(target_.parent_path()),
      temporary_(folder_ / temporary_name()),
      file_(std::fopen(temporary_.c_str(), "wbxe")) {
  if (!file_ && errno == ENOENT) fail(Failure::kFile, "its folder does not exist");
  if (!file_) refuse();
  // A private file stays private. File systems that have no permissions refuse this.
  struct stat existing = {};
  if (stat(target_.c_str(), &existing) == 0) fchmod(fileno(file_.get()), existing.st_mode & 0777U);
}

ReplacementFile::~ReplacementFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size()) refuse();
}

void ReplacementFile::commit() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) refuse();
  if (std::fclose(file_.release()) != 0) refuse();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) refuse();
  temporary_.clear();
  // This makes the new name last through a power cut. The file is in place whether or not it works.
  const int folder = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace gpuem::store
