#include "handles.hpp"

#include <algorithm>
#include <cmath>

namespace test {
namespace {

std::shared_ptr<gpuem_data> create(const gpuem_array& values, const gpuem_data_options& options,
                                   Call& call) {
  gpuem_data* data = nullptr;
  call.check(gpuem_data_create(&values, &options, &data, &call));
  return {data, gpuem_data_destroy};
}

Matrix per_row(decltype(gpuem_impute) operation, int64_t columns, const Data& data,
               const Model& model, Call& call) {
  Matrix result(data.info().rows, columns, NAN);
  const gpuem_array array = describe(result);
  call.check(operation(data.get(), model.get(), &array, &call));
  return result;
}

}  // namespace

Call::Call(int32_t most_threads) : gpuem_call(initialised(gpuem_call_init)) {
  threads = most_threads;
}

void Call::check(gpuem_status status) const {
  if (status != GPUEM_OK) throw Failure(status, message);
}

DataOptions::DataOptions(int32_t chosen_device, int32_t chosen_precision)
    : gpuem_data_options(initialised(gpuem_data_options_init)) {
  device = chosen_device;
  precision = chosen_precision;
}

Data::Data(const Matrix& table, int32_t device, int32_t precision, const Vector& weights,
           Call call) {
  DataOptions options(device, precision);
  const gpuem_array weights_array = describe(weights);
  if (!weights.empty()) options.weights = &weights_array;
  handle_ = create(describe(table), options, call);
}

Data::Data(const gpuem_array& values, const gpuem_data_options& options, Call call)
    : handle_(create(values, options, call)) {}

gpuem_data_info Data::info() const {
  Call call;
  auto info = initialised(gpuem_data_info_init);
  call.check(gpuem_data_describe(get(), &info, &call));
  return info;
}

Model::Model(const Mixture& mixture) {
  Call call;
  const auto [weights, means, covariances] = describe(mixture);
  gpuem_model* model = nullptr;
  call.check(gpuem_model_create(&weights, &means, &covariances, &model, &call));
  handle_.reset(model, gpuem_model_destroy);
}

gpuem_model_info Model::info() const {
  Call call;
  auto info = initialised(gpuem_model_info_init);
  call.check(gpuem_model_describe(get(), &info, &call));
  return info;
}

Mixture Model::mixture() const {
  Call call;
  Mixture mixture(info().components, info().columns);
  const auto [weights, means, covariances] = describe(mixture);
  call.check(gpuem_model_get(get(), &weights, &means, &covariances, &call));
  return mixture;
}

std::vector<gpuem_flag> Model::flags(Call call) const {
  std::vector flags(info().flags, initialised(gpuem_flag_init));
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    call.check(gpuem_model_flag(get(), i, &flags[i], &call));
  }
  return flags;
}

Posterior estep(const Data& data, const Model& model, Call call) {
  Posterior result{Matrix(data.info().rows, model.info().components, NAN), NAN};
  const gpuem_array array = describe(result.responsibilities);
  call.check(gpuem_estep(data.get(), model.get(), &array, &result.loglik, &call));
  return result;
}

double loglik(const Data& data, const Model& model, Call call) {
  double result = NAN;
  call.check(gpuem_estep(data.get(), model.get(), nullptr, &result, &call));
  return result;
}

Prediction predict(const Data& data, const Model& model, Call call) {
  Prediction result{Labels(data.info().rows, -1), Vector(data.info().rows, NAN)};
  const gpuem_array labels = describe(result.labels);
  const gpuem_array row_loglik = describe(result.row_loglik);
  call.check(gpuem_predict(data.get(), model.get(), &labels, &row_loglik, &call));
  return result;
}

Matrix log_densities(const Data& data, const Model& model, Call call) {
  return per_row(gpuem_log_densities, model.info().components, data, model, call);
}

Matrix densities(const Data& data, const Model& model, Call call) {
  return per_row(gpuem_densities, model.info().components, data, model, call);
}

Matrix impute(const Data& data, const Model& model, Call call) {
  return per_row(gpuem_impute, model.info().columns, data, model, call);
}

Model mstep(const Data& data, const Model& model, const gpuem_array& assignment, Call call) {
  gpuem_model* next = nullptr;
  call.check(gpuem_mstep(data.get(), model.get(), &assignment, &next, &call));
  return Model(next);
}

std::vector<Matrix> outer_products(const Data& data, const Model& model,
                                   const Matrix& responsibilities, Call call) {
  const int64_t n = data.info().rows;
  const int64_t d = data.info().columns;
  std::vector outer(model.info().components, Matrix(n, d * d, NAN));
  std::vector<gpuem_array> arrays(outer.size());
  std::ranges::transform(outer, arrays.begin(), [&](const Matrix& matrix) {
    return gpuem_matrices(matrix.values.data(), GPUEM_F64, GPUEM_HOST, n, d, d);
  });
  const gpuem_array given = describe(responsibilities);
  call.check(gpuem_outer_products(data.get(), model.get(), &given, arrays.data(),
                                  std::ssize(arrays), &call));
  return outer;
}

Sample sample(const Model& model, int64_t rows, uint64_t seed, Call call) {
  Sample result{Matrix(rows, model.info().columns, NAN), Labels(rows, -1)};
  const gpuem_array values = describe(result.rows);
  const gpuem_array labels = describe(result.labels);
  call.check(gpuem_sample(model.get(), seed, &values, &labels, &call));
  return result;
}

FitOptions::FitOptions() : gpuem_fit_options(initialised(gpuem_fit_options_init)) {}

FitOptions plain_em(const Mixture& start, int64_t iterations) {
  FitOptions options;
  options.start = start;
  options.tolerance = 0;
  options.accelerate = 0;
  options.max_iterations = iterations;
  return options;
}

Fit fit(const Data& data, int64_t components, const FitOptions& options, Call call) {
  constexpr int64_t kLongestTrace = 20'000;
  Vector trace(kLongestTrace, NAN);
  gpuem_fit_options chosen = static_cast<const gpuem_fit_options&>(options);
  chosen.trace = trace.data();
  chosen.trace_capacity = kLongestTrace;
  MixtureArrays start{};
  if (options.start) {
    start = describe(*options.start);
    chosen.start_weights = &start.weights;
    chosen.start_means = &start.means;
    chosen.start_covariances = &start.covariances;
  }
  gpuem_model* model = nullptr;
  auto report = initialised(gpuem_fit_report_init);
  call.check(gpuem_fit(data.get(), components, &chosen, &model, &report, &call));
  trace.resize(report.trace_length);
  return {Model(model), report, std::move(trace)};
}

}  // namespace test
