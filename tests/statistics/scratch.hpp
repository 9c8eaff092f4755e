// Model files in a temporary folder.
#pragma once

#include <string>

#include "support/handles.hpp"

namespace test {

/// A new folder, which is removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::string path(const std::string& name = "model.json") const;
  /// Returns `path()`.
  [[nodiscard]] std::string holding(const std::string& text) const;
  [[nodiscard]] int64_t entries() const;

 private:
  std::string folder_;
};

std::string contents(const std::string& path);

/// The text of a file of version 1, whose checksum came from the recipe in docs/format.md.
std::string version_1();

/// Replaces every occurrence. Throws if there is none.
std::string replaced(std::string text, const std::string& from, const std::string& to);

using Names = std::vector<std::string>;

void save(const Model& model, const std::string& path, const Names& names = {});
Model load(const std::string& path);
Names column_names(const Model& model);

/// The status and message with which `action` fails, or GPUEM_OK.
template <class Action>
Failure outcome(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return failure;
  }
  return {GPUEM_OK, ""};
}

}  // namespace test
