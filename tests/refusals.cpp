// Bad input gets its own status and a message that names the cause, and changes nothing.
#include <cmath>
#include <string_view>
#include <utility>

#include "support/backends.hpp"
#include "support/calls.hpp"

namespace test {
namespace {

using enum Function;

constexpr Recipe kRecipe{.rows = 40, .columns = 4, .components = 3, .missing = 0.2};
constexpr double kBadWeights[] = {-1, NAN, HUGE_VAL};

void check_refused(Calls& calls, Function function, gpuem_status status, std::string_view cause) {
  const gpuem_status returned = calls.run(function);
  const std::string_view message = calls.call.message;
  CAPTURE(function, message, cause);
  CHECK(returned == status);
  CHECK(message.find(cause) != std::string_view::npos);
  CHECK(calls.outputs_untouched());
  calls.reset_outputs();
}

void check_accepted(Calls& calls, Function function) {
  CAPTURE(function);
  CHECK(calls.run(function) == GPUEM_OK);
  CHECK(std::string_view(calls.call.message).empty());
  CHECK_FALSE(calls.outputs_untouched());
  calls.reset_outputs();
}

/// Checks the refusal while `target` holds `value`, and that the same call works afterwards.
template <class T>
void check_refused_with(T& target, std::type_identity_t<T> value, Calls& calls, Function function,
                        gpuem_status status, std::string_view cause) {
  const T legal = std::exchange(target, value);
  check_refused(calls, function, status, cause);
  target = legal;
  check_accepted(calls, function);
}

/// Spoils each array of each function in turn. `spoil` returns false for those it passes over.
void check_each_array(int32_t device, gpuem_status status, std::string_view cause,
                      bool (*spoil)(gpuem_array&, bool output)) {
  Calls calls(kRecipe, device);
  for (const Function function : kFunctions) {
    for (const auto [array, output] : calls.arrays_of(function)) {
      gpuem_array spoilt = *array;
      if (spoil(spoilt, output)) check_refused_with(*array, spoilt, calls, function, status, cause);
    }
  }
}

/// Parameters are refused alike as a model and as the start of a fit.
void check_parameter(double& target, double value, Calls& calls, gpuem_status status,
                     std::string_view cause) {
  for (const Function function : {kModelCreate, kFit}) {
    check_refused_with(target, value, calls, function, status, cause);
  }
}

}  // namespace

BACKEND_TEST_CASE("Null handles and null elements are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  for (const Function function : kSteps) {
    check_refused_with(calls.data, nullptr, calls, function, GPUEM_NULL_POINTER, "data is a null");
    check_refused_with(calls.model, nullptr, calls, function, GPUEM_NULL_POINTER,
                       "model is a null");
  }
  check_refused_with(calls.data, nullptr, calls, kFit, GPUEM_NULL_POINTER, "data is a null");
  for (const Function function : {kModelGet, kSample}) {
    check_refused_with(calls.model, nullptr, calls, function, GPUEM_NULL_POINTER,
                       "model is a null");
  }
  check_each_array(device, GPUEM_NULL_POINTER, "null", [](gpuem_array& array, bool) {
    array.data = nullptr;
    return true;
  });
}

BACKEND_TEST_CASE("Null descriptors and null outputs are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  const gpuem_data* data = calls.data;
  const gpuem_model* model = calls.model;
  const auto& [weights, means, covariances] = calls.in.mixture;
  const gpuem_array* shares = &calls.in.responsibilities;
  gpuem_model** made = &calls.out.model;
  Call call;
  const auto check_null = [&](gpuem_status status, std::string_view name) {
    CAPTURE(name, call.message);
    CHECK(status == GPUEM_NULL_POINTER);
    CHECK(std::string_view(call.message).find(name) != std::string_view::npos);
    CHECK(calls.outputs_untouched());
  };
  check_null(gpuem_data_create(nullptr, nullptr, &calls.out.data, &call), "data");
  check_null(gpuem_data_create(&calls.in.values, nullptr, nullptr, &call), "output");
  check_null(gpuem_data_describe(nullptr, nullptr, &call), "data");
  check_null(gpuem_data_describe(data, nullptr, &call), "info");
  check_null(gpuem_model_create(nullptr, &means, &covariances, made, &call), "weights");
  check_null(gpuem_model_create(&weights, nullptr, &covariances, made, &call), "means");
  check_null(gpuem_model_create(&weights, &means, nullptr, made, &call), "covariances");
  check_null(gpuem_model_create(&weights, &means, &covariances, nullptr, &call), "output");
  check_null(gpuem_model_describe(nullptr, nullptr, &call), "model");
  check_null(gpuem_model_describe(model, nullptr, &call), "info");
  check_null(gpuem_model_flag(nullptr, 0, nullptr, &call), "model");
  check_null(gpuem_model_flag(model, 0, nullptr, &call), "flag");
  check_null(gpuem_log_densities(data, model, nullptr, &call), "log_densities");
  check_null(gpuem_densities(data, model, nullptr, &call), "densities");
  check_null(gpuem_impute(data, model, nullptr, &call), "completed");
  check_null(gpuem_mstep(data, model, nullptr, made, &call), "assignment");
  check_null(gpuem_mstep(data, model, shares, nullptr, &call), "output");
  check_null(gpuem_outer_products(data, model, shares, nullptr, 3, &call), "outer");
  check_null(gpuem_outer_products(data, model, nullptr, calls.out.outer.data(), 3, &call),
             "responsibilities");
  check_null(gpuem_sample(model, 0, nullptr, &calls.out.labels, &call), "sample");
  check_null(gpuem_fit(data, 3, nullptr, nullptr, &calls.out.report, &call), "output");
  CHECK(gpuem_impute(data, model, nullptr, nullptr) == GPUEM_NULL_POINTER);
}

BACKEND_TEST_CASE("Shapes that disagree are refused", "[refusals]") {
  check_each_array(device, GPUEM_SHAPE_MISMATCH, "shape",
                   [](gpuem_array& array, bool) { return --array.shape[0] > 0; });
  check_each_array(device, GPUEM_SHAPE_MISMATCH, "shape",
                   [](gpuem_array& array, bool) { return ++array.shape[array.rank - 1] > 0; });
  check_each_array(device, GPUEM_SHAPE_MISMATCH, "rank 7", [](gpuem_array& array, bool) {
    array.rank = 7;
    return true;
  });
  Calls calls(kRecipe, device);
  const Model wider(Mixture(3, 5));
  for (const Function function : kSteps) {
    check_refused_with(calls.model, wider.get(), calls, function, GPUEM_SHAPE_MISMATCH,
                       "the data has 4 columns, but the model has 5");
  }
  check_refused_with(calls.out.per_component.shape[1], 2, calls, kEstep, GPUEM_SHAPE_MISMATCH,
                     "responsibilities has shape 40 x 2, but must have shape 40 x 3");
  check_refused_with(calls.components, 2, calls, kOuterProducts, GPUEM_SHAPE_MISMATCH, "2 arrays");
  check_refused_with(calls.components, 2, calls, kFit, GPUEM_SHAPE_MISMATCH, "shape");
}

BACKEND_TEST_CASE("Descriptors that make no sense are refused", "[refusals]") {
  check_each_array(device, GPUEM_INVALID_ARGUMENT, "element type 6", [](gpuem_array& array, bool) {
    array.type = 6;
    return true;
  });
  check_each_array(device, GPUEM_INVALID_ARGUMENT, "memory kind 0", [](gpuem_array& array, bool) {
    array.memory = 0;
    return true;
  });
  check_each_array(device, GPUEM_INVALID_ARGUMENT, "aligned", [](gpuem_array& array, bool) {
    array.data = static_cast<char*>(array.data) + 4;
    return true;
  });
  check_each_array(device, GPUEM_INVALID_ARGUMENT, "must hold",
                   [](gpuem_array& array, bool output) {
                     array.type = array.type == GPUEM_F64 ? GPUEM_I64 : GPUEM_F64;
                     return output;
                   });
  check_each_array(device, GPUEM_INVALID_ARGUMENT, "strides", [](gpuem_array& array, bool output) {
    array.strides[0] = 0;
    return output;
  });
  check_each_array(device, GPUEM_LIMIT_EXCEEDED, "overflow", [](gpuem_array& array, bool) {
    array.strides[0] = INT64_MIN;
    return true;
  });
}

BACKEND_TEST_CASE("Host memory that is described as device memory is refused", "[refusals]") {
  const bool gpu = gpuem_gpu_count() > 0;
  check_each_array(device, gpu ? GPUEM_WRONG_MEMORY : GPUEM_NO_GPU, gpu ? "on the host" : "GPU",
                   [](gpuem_array& array, bool) {
                     array.memory = GPUEM_DEVICE;
                     return true;
                   });
}

TEST_CASE("Asking for a GPU where there is none is refused", "[refusals]") {
  if (gpuem_gpu_count() > 0) SKIP("a GPU can be used; hide it with CUDA_VISIBLE_DEVICES=-1");
  Calls calls(kRecipe, GPUEM_CPU);
  check_refused_with(calls.data_options.device, GPUEM_CUDA, calls, kDataCreate, GPUEM_NO_GPU,
                     "GPU");
}

BACKEND_TEST_CASE("An infinite value is refused, by row and column", "[refusals]") {
  Calls calls({.rows = 5000, .columns = 4, .components = 1, .missing = 0.2}, device);
  Matrix& table = calls.problem.table;
  for (const int32_t precision : {GPUEM_F64, GPUEM_F32}) {
    calls.data_options.precision = precision;
    check_refused_with(table(0, 0), HUGE_VAL, calls, kDataCreate, GPUEM_NOT_FINITE,
                       "row 0, column 0;");
    check_refused_with(table(4999, 3), -HUGE_VAL, calls, kDataCreate, GPUEM_NOT_FINITE,
                       "row 4999, column 3;");
    check_refused_with(table(7, 2), -1e200, calls, kDataCreate, GPUEM_LIMIT_EXCEEDED, "column 2 ");
  }
  table(4000, 0) = table(1234, 3) = table(1234, 2) = HUGE_VAL;
  calls.call.index_base = 1;
  check_refused(calls, kDataCreate, GPUEM_NOT_FINITE, "row 1235, column 3;");
}

BACKEND_TEST_CASE("Row weights that are negative, not finite or all 0 are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  Vector& weights = calls.problem.weights;
  for (const double weight : kBadWeights) {
    check_refused_with(weights[17], weight, calls, kDataCreate, GPUEM_INVALID_WEIGHTS, "row 17 ");
  }
  weights.assign(weights.size(), 1e308);
  check_refused(calls, kDataCreate, GPUEM_INVALID_WEIGHTS, "sum");
  weights.assign(weights.size(), 0);
  check_refused(calls, kDataCreate, GPUEM_INVALID_WEIGHTS, "zero");
}

BACKEND_TEST_CASE("Too little data is refused", "[refusals]") {
  Calls calls(kRecipe, device);
  for (const int64_t count : {0, -1}) {
    int64_t* shape = calls.in.values.shape;
    check_refused_with(shape[0], count, calls, kDataCreate, GPUEM_NOT_ENOUGH_DATA, "no rows");
    check_refused_with(shape[1], count, calls, kDataCreate, GPUEM_NOT_ENOUGH_DATA, "no columns");
    check_refused_with(calls.components, count, calls, kFit, GPUEM_INVALID_ARGUMENT, "at least 1");
    check_refused_with(calls.in.mixture.weights.shape[0], count, calls, kModelCreate,
                       GPUEM_INVALID_ARGUMENT, "at least 1");
  }
  const auto check_table = [&](const Matrix& table, const Vector& weights, Function function,
                               std::string_view cause) {
    const Data data(table, device, GPUEM_F64, weights);
    check_refused_with(calls.data, data.get(), calls, function, GPUEM_NOT_ENOUGH_DATA, cause);
  };
  const Matrix lacking = {{1, 2, NAN, 4}, {2, 1, NAN, 3}, {0, 5, NAN, 1}, {3, 3, 3, 3}};
  check_table(lacking.select({0, 1, 2}), {}, kFit, "column 2 is never observed");
  check_table(lacking, {1, 1, 1, 0}, kFit, "column 2 is never observed");
  check_table(lacking, {1, 0, 0, 1}, kFit, "only 2 ");
  check_table({{1, 2, 3, 4}, {NAN, NAN, NAN, NAN}, {4, 3, 2, 1}}, {}, kFit, "only 2 ");
  check_table(Matrix(40, 4, NAN), {}, kFit, "only 0 ");
  check_table(Matrix(40, 4, NAN), {}, kMstep, "no row");
}

BACKEND_TEST_CASE("Parameters that no mixture can have are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  Mixture& mixture = calls.problem.truth;
  for (const double value : kBadWeights) {
    check_parameter(mixture.weights[1], value, calls, GPUEM_INVALID_WEIGHTS, "component 1 ");
    check_parameter(mixture.covariance(2, 3, 3), value, calls, GPUEM_NOT_POSITIVE_DEFINITE,
                    "component 2 ");
  }
  check_parameter(mixture.weights[1], mixture.weights[1] + 0.001, calls, GPUEM_INVALID_WEIGHTS,
                  "sum to 1.001");
  for (const double value : {double{NAN}, -HUGE_VAL}) {
    check_parameter(mixture.means(2, 1), value, calls, GPUEM_NOT_FINITE, "component 2 ");
    check_parameter(mixture.covariance(1, 0, 3), value, calls, GPUEM_NOT_POSITIVE_DEFINITE,
                    "component 1 holds NaN");
    check_parameter(mixture.covariance(1, 3, 0), value, calls, GPUEM_NOT_POSITIVE_DEFINITE,
                    "component 1 holds NaN");
  }
  check_parameter(mixture.covariance(0, 1, 2), mixture.covariance(0, 1, 2) + 0.001, calls,
                  GPUEM_NOT_POSITIVE_DEFINITE, "component 0 is not symmetric");
  // The first is singular, and the second indefinite.
  for (const double correlation : {1.0, -1.5}) {
    mixture.covariance(1, 0, 0) = mixture.covariance(1, 1, 1) = 1;
    mixture.covariance(1, 0, 1) = mixture.covariance(1, 1, 0) = correlation;
    check_refused(calls, kModelCreate, GPUEM_NOT_POSITIVE_DEFINITE,
                  "component 1 is not positive definite");
  }
}

BACKEND_TEST_CASE("Illegal responsibilities and labels are refused", "[refusals]") {
  for (const Recipe& recipe :
       {kRecipe, Recipe{.rows = 40, .columns = 4, .components = 3},
        Recipe{.rows = 90, .columns = 20, .components = 3, .missing = 0.3}}) {
    INFO(recipe);
    Calls calls(recipe, device);
    for (const double value : kBadWeights) {
      check_refused_with(calls.shares(23, 2), value, calls, kMstep, GPUEM_INVALID_WEIGHTS,
                         "component 2 for row 23 ");
    }
    for (const int64_t label : {int64_t{-1}, int64_t{3}, INT64_MAX}) {
      check_refused_with(calls.problem.labels[23], label, calls, kMstepFromLabels,
                         GPUEM_INVALID_ARGUMENT, "row 23 ");
    }
    const Vector fractions(recipe.rows, 0.5);
    check_refused_with(calls.in.labels, describe(fractions), calls, kMstepFromLabels,
                       GPUEM_INVALID_ARGUMENT, "whole numbers from 0 to 2");
    check_refused_with(calls.call.index_base, 1, calls, kMstepFromLabels, GPUEM_INVALID_ARGUMENT,
                       "from 1 to 3");
    calls.shares.values.assign(calls.shares.values.size(), 0);
    check_refused(calls, kMstep, GPUEM_INVALID_WEIGHTS, "all zero");
  }
}

BACKEND_TEST_CASE("An illegal assignment is refused on a row that does not count", "[refusals]") {
  for (const bool empty : {false, true}) {
    CAPTURE(empty);
    Calls calls(kRecipe, device);
    Problem& problem = calls.problem;
    if (empty) std::fill_n(&problem.table(23, 0), problem.table.columns, NAN);
    problem.weights[23] = empty ? 1 : 0;
    const Data data(problem.table, device, GPUEM_F64, problem.weights);
    calls.data = data.get();
    check_refused_with(calls.shares(23, 2), -1.0, calls, kMstep, GPUEM_INVALID_WEIGHTS,
                       "component 2 for row 23 ");
    check_refused_with(problem.labels[23], int64_t{3}, calls, kMstepFromLabels,
                       GPUEM_INVALID_ARGUMENT, "row 23 ");
  }
}

BACKEND_TEST_CASE("Illegal options are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  const auto check_option = [&](auto& option, auto value, Function function, const char* name) {
    check_refused_with(option, value, calls, function, GPUEM_INVALID_ARGUMENT, name);
  };
  for (const Function function : kFunctions) {
    check_option(calls.call.threads, -1, function, "threads");
    check_option(calls.call.index_base, 2, function, "index_base");
  }
  check_option(calls.data_options.device, 3, kDataCreate, "device");
  check_option(calls.data_options.precision, GPUEM_I32, kDataCreate, "precision");
  check_option(calls.data_options.missing_value, HUGE_VAL, kDataCreate, "missing value");
  for (const double value : kBadWeights) {
    check_option(calls.fit_options.tolerance, value, kFit, "tolerance");
    check_option(calls.fit_options.ridge, value, kFit, "ridge");
  }
  check_option(calls.fit_options.max_iterations, -1, kFit, "iteration limit");
  check_option(calls.fit_options.starts, -1, kFit, "starts");
  check_option(calls.fit_options.trace_capacity, -1, kFit, "trace_capacity");
}

TEST_CASE("A flag that the model does not have is refused", "[refusals]") {
  const Model model(Mixture(1, 1));
  gpuem_flag flag;
  gpuem_flag_init(&flag, sizeof flag);
  for (const int64_t index : {-1, 0}) {
    Call call;
    CHECK(gpuem_model_flag(model.get(), index, &flag, &call) == GPUEM_INVALID_ARGUMENT);
    CHECK(std::string_view(call.message).starts_with("there is no flag"));
    CHECK(flag.kind == 0);
  }
}

BACKEND_TEST_CASE("Sizes past the limits are refused", "[refusals]") {
  Calls calls(kRecipe, device);
  const auto check_limit = [&](int64_t& size, int64_t limit, Function function) {
    for (const int64_t value : {limit + 1, INT64_MAX}) {
      check_refused_with(size, value, calls, function, GPUEM_LIMIT_EXCEEDED,
                         "limit of " + std::to_string(limit));
    }
  };
  for_each_limit(calls, check_limit);
  check_refused_with(
      calls.in.values,
      gpuem_matrix(calls.in.values.data, GPUEM_F64, GPUEM_HOST, INT64_MAX, INT64_MAX), calls,
      kDataCreate, GPUEM_LIMIT_EXCEEDED, "limit");
}

}  // namespace test
