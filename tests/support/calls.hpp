// A legal call of every function in the C ABI, whose arguments a test may spoil first.
#pragma once

#include "handles.hpp"
#include "problems.hpp"

namespace test {

enum class Function : std::uint8_t {
  kDataCreate,
  kModelCreate,
  kModelGet,
  kEstep,
  kPredict,
  kLogDensities,
  kDensities,
  kImpute,
  kMstep,
  kMstepFromLabels,
  kOuterProducts,
  kSample,
  kFit,
};

/// The functions that take data and a model.
inline constexpr Function kSteps[] = {
    Function::kEstep,  Function::kPredict, Function::kLogDensities,    Function::kDensities,
    Function::kImpute, Function::kMstep,   Function::kMstepFromLabels, Function::kOuterProducts};

inline constexpr Function kFunctions[] = {
    Function::kDataCreate, Function::kModelCreate,     Function::kModelGet,      Function::kEstep,
    Function::kPredict,    Function::kLogDensities,    Function::kDensities,     Function::kImpute,
    Function::kMstep,      Function::kMstepFromLabels, Function::kOuterProducts, Function::kSample,
    Function::kFit};

/// The members point at each other, and start out legal.
struct Calls {
  Calls(const Recipe& recipe, int32_t device);
  Calls(const Calls&) = delete;
  ~Calls() { reset_outputs(); }

  /// Allocates nothing outside the library.
  gpuem_status run(Function function);

  [[nodiscard]] bool outputs_untouched() const;
  /// Also frees the handles that a call made.
  void reset_outputs();

  /// Every array that a function reads or fills, and whether it fills it.
  struct Argument {
    gpuem_array* array;
    bool output;
  };
  std::vector<Argument> arrays_of(Function function);

  Problem problem;
  Matrix mask;
  Matrix shares;
  Data prepared;
  Model truth;

  Call call;
  const gpuem_data* data = prepared.get();
  const gpuem_model* model = truth.get();
  int64_t components = problem.truth.components();
  DataOptions data_options;
  FitOptions fit_options;
  struct {
    gpuem_array values, observed, weights, responsibilities, labels;
    MixtureArrays mixture;
  } in{};
  struct {
    gpuem_array per_component, per_column, labels, row_loglik;
    MixtureArrays mixture;
    std::vector<gpuem_array> outer;
    gpuem_data* data;
    gpuem_model* model;
    double loglik;
    gpuem_fit_report report;
  } out{};
  /// The memory of all output arrays and the trace.
  Vector written;
};

/// Calls `visit(size, limit, function)` for each size that has a limit, with a function that reads
/// it.
template <class Visit>
void for_each_limit(Calls& calls, const Visit& visit) {
  using enum Function;
  visit(calls.in.values.shape[0], GPUEM_MAX_ROWS, kDataCreate);
  visit(calls.in.values.shape[1], GPUEM_MAX_COLUMNS, kDataCreate);
  visit(calls.in.mixture.weights.shape[0], GPUEM_MAX_COMPONENTS, kModelCreate);
  visit(calls.in.mixture.means.shape[1], GPUEM_MAX_COLUMNS, kModelCreate);
  visit(calls.out.per_column.shape[0], GPUEM_MAX_ROWS, kSample);
  visit(calls.components, GPUEM_MAX_COMPONENTS, kFit);
}

}  // namespace test
