#include "calls.hpp"

#include <algorithm>
#include <utility>

namespace test {
namespace {

constexpr double kUnwritten = -12345;
constexpr int64_t kTraceLength = 8;

}  // namespace

Calls::Calls(const Recipe& recipe, int32_t device)
    : problem(generate(recipe)),
      mask(recipe.rows, recipe.columns, 1),
      shares(random_responsibilities(recipe.rows, recipe.components, 1)),
      prepared(problem.table, device),
      truth(problem.truth),
      data_options(device) {
  const int64_t n = recipe.rows;
  const int64_t d = recipe.columns;
  const int64_t k = recipe.components;
  problem.weights.resize(n, 1);
  in = {describe(problem.table), describe(mask),           describe(problem.weights),
        describe(shares),        describe(problem.labels), describe(problem.truth)};
  data_options.observed = &in.observed;
  data_options.weights = &in.weights;

  written.resize(n * (k + d + 2) + k * (1 + d + d * d) + k * n * d * d + kTraceLength);
  double* unused = written.data();
  const auto place = [&](gpuem_array array) {
    array.data = std::exchange(unused, unused + array.shape[0] * array.strides[0]);
    return array;
  };
  out.per_component = place(in.responsibilities);
  out.per_column = place(in.values);
  out.labels = place(in.labels);
  out.row_loglik = place(in.weights);
  out.mixture = {place(in.mixture.weights), place(in.mixture.means), place(in.mixture.covariances)};
  for (int64_t i = 0; i < k; ++i) {
    out.outer.push_back(place(gpuem_matrices(nullptr, GPUEM_F64, GPUEM_HOST, n, d, d)));
  }
  fit_options.trace = unused;
  fit_options.trace_capacity = kTraceLength;
  fit_options.start_weights = &in.mixture.weights;
  fit_options.start_means = &in.mixture.means;
  fit_options.start_covariances = &in.mixture.covariances;
  fit_options.max_iterations = 5;
  reset_outputs();
}

gpuem_status Calls::run(Function function) {
  switch (function) {
    case Function::kDataCreate:
      return gpuem_data_create(&in.values, &data_options, &out.data, &call);
    case Function::kModelCreate:
      return gpuem_model_create(&in.mixture.weights, &in.mixture.means, &in.mixture.covariances,
                                &out.model, &call);
    case Function::kModelGet:
      return gpuem_model_get(model, &out.mixture.weights, &out.mixture.means,
                             &out.mixture.covariances, &call);
    case Function::kEstep:
      return gpuem_estep(data, model, &out.per_component, &out.loglik, &call);
    case Function::kPredict:
      return gpuem_predict(data, model, &out.labels, &out.row_loglik, &call);
    case Function::kLogDensities:
      return gpuem_log_densities(data, model, &out.per_component, &call);
    case Function::kDensities:
      return gpuem_densities(data, model, &out.per_component, &call);
    case Function::kImpute:
      return gpuem_impute(data, model, &out.per_column, &call);
    case Function::kMstep:
      return gpuem_mstep(data, model, &in.responsibilities, &out.model, &call);
    case Function::kMstepFromLabels:
      return gpuem_mstep(data, model, &in.labels, &out.model, &call);
    case Function::kOuterProducts:
      return gpuem_outer_products(data, model, &in.responsibilities, out.outer.data(), components,
                                  &call);
    case Function::kSample:
      return gpuem_sample(model, 1, &out.per_column, &out.labels, &call);
    case Function::kFit:
      break;
  }
  return gpuem_fit(data, components, &fit_options, &out.model, &out.report, &call);
}

std::vector<Calls::Argument> Calls::arrays_of(Function function) {
  const auto parts = [](MixtureArrays& mixture, bool output) -> std::vector<Argument> {
    return {{&mixture.weights, output}, {&mixture.means, output}, {&mixture.covariances, output}};
  };
  switch (function) {
    case Function::kDataCreate:
      return {{&in.values, false}, {&in.observed, false}, {&in.weights, false}};
    case Function::kModelGet:
      return parts(out.mixture, true);
    case Function::kEstep:
    case Function::kLogDensities:
    case Function::kDensities:
      return {{&out.per_component, true}};
    case Function::kPredict:
      return {{&out.labels, true}, {&out.row_loglik, true}};
    case Function::kImpute:
      return {{&out.per_column, true}};
    case Function::kMstep:
      return {{&in.responsibilities, false}};
    case Function::kMstepFromLabels:
      return {{&in.labels, false}};
    case Function::kOuterProducts:
      return {{&in.responsibilities, false}, {&out.outer.front(), true}, {&out.outer.back(), true}};
    case Function::kSample:
      return {{&out.per_column, true}, {&out.labels, true}};
    case Function::kModelCreate:
    case Function::kFit:
      break;
  }
  return parts(in.mixture, false);
}

bool Calls::outputs_untouched() const {
  return out.data == nullptr && out.model == nullptr && out.loglik == kUnwritten &&
         out.report.loglik == kUnwritten &&
         std::ranges::count(written, kUnwritten) == std::ssize(written);
}

void Calls::reset_outputs() {
  gpuem_data_destroy(std::exchange(out.data, nullptr));
  gpuem_model_destroy(std::exchange(out.model, nullptr));
  gpuem_fit_report_init(&out.report, sizeof out.report);
  out.loglik = out.report.loglik = kUnwritten;
  std::ranges::fill(written, kUnwritten);
}

}  // namespace test
