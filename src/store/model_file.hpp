// Models in files. docs/format.md defines the format.
#pragma once

#include <span>
#include <string>

#include "model.hpp"

namespace gpuem::store {

/// `names` is empty, or has a name for each column. A failure leaves the folder as it was.
void save(const Model& model, std::span<const std::string> names, const char* path);

Model load(const char* path, Team& team);

}  // namespace gpuem::store
