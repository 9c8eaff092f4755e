#include "scratch.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace test {

Scratch::Scratch() : folder_(std::filesystem::temp_directory_path() / "gpuem-test-XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::path(const std::string& name) const { return folder_ + "/" + name; }

std::string Scratch::holding(const std::string& text) const {
  std::filesystem::remove(path());  // some file systems flush a file that is truncated
  std::ofstream(path(), std::ios::binary) << text;
  return path();
}

int64_t Scratch::entries() const {
  return std::distance(std::filesystem::directory_iterator(folder_), {});
}

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

std::string version_1() { return contents(GPUEM_VERSION_1_FILE); }

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  size_t at = text.find(from);
  if (at == std::string::npos) throw std::runtime_error("the text lacks " + from);
  for (; at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

void save(const Model& model, const std::string& path, const Names& names) {
  std::vector<const char*> pointers(names.size());
  for (size_t j = 0; j < names.size(); ++j) pointers[j] = names[j].c_str();
  Call call;
  call.check(
      gpuem_model_save(model.get(), path.c_str(), pointers.data(), std::ssize(names), &call));
}

Model load(const std::string& path) {
  Call call;
  gpuem_model* model = nullptr;
  call.check(gpuem_model_load(path.c_str(), &model, &call));
  return Model(model);
}

Names column_names(const Model& model) {
  Call call;
  Names names;
  for (int64_t j = 0; j < model.info().columns; ++j) {
    const char* name = "not set";
    call.check(gpuem_model_column_name(model.get(), j, &name, &call));
    if (name != nullptr) names.emplace_back(name);
  }
  return names;
}

}  // namespace test
