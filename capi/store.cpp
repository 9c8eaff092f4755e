// Entry points that save and load models.
#include <string>
#include <vector>

#include "call.hpp"
#include "store/model_file.hpp"

using namespace gpuem;
using namespace gpuem::capi;

static_assert(static_cast<int>(Failure::kNewerFile) == GPUEM_NEWER_FILE);
static_assert(kMostColumns == GPUEM_MAX_COLUMNS && kMostComponents == GPUEM_MAX_COMPONENTS);

namespace {

void check_path(const char* path) {
  if (required(path, "path") == '\0') fail(Failure::kInvalidArgument, "the path is empty");
}

std::vector<std::string> checked_names(const char* const* names, int64_t count, int columns) {
  required(names, "column_names");
  if (count != columns) {
    fail(Failure::kShapeMismatch, "there are ", count, " column names, but the model has ", columns,
         " columns");
  }
  for (int j = 0; j < columns; ++j) {
    if (names[j] == nullptr) {
      fail(Failure::kNullPointer, "the name of column ", Index{j}, " is a null pointer");
    }
  }
  return {names, names + count};
}

}  // namespace

gpuem_status gpuem_model_save(const gpuem_model* model, const char* path,
                              const char* const* column_names, int64_t count, gpuem_call* call) {
  return guard(call, [&](Call& /*context*/) {
    const int columns = required(model, "model").mixture.columns;
    check_path(path);
    store::save(*model,
                count == 0 ? model->column_names : checked_names(column_names, count, columns),
                path);
  });
}

gpuem_status gpuem_model_load(const char* path, gpuem_model** model, gpuem_call* call) {
  return guard(call, [&](Call& context) {
    required(model, "the output for the model handle");
    check_path(path);
    *model = new gpuem_model{store::load(path, context.team)};
  });
}

gpuem_status gpuem_model_column_name(const gpuem_model* model, int64_t column, const char** name,
                                     gpuem_call* call) {
  return guard(call, [&](Call& /*context*/) {
    const int columns = required(model, "model").mixture.columns;
    required(name, "the output for the name");
    if (column < 0 || column >= columns) {
      fail(Failure::kInvalidArgument, "column is ", column, ", but must be from 0 to ",
           columns - 1);
    }
    *name = model->column_names.empty() ? nullptr : model->column_names[column].c_str();
  });
}
