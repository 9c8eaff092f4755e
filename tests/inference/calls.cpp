#include "calls.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

namespace test {

std::vector<gpuem_candidate> candidates(int64_t least, int64_t most, int32_t covariance) {
  std::vector<gpuem_candidate> table(most - least + 1);
  for (gpuem_candidate& candidate : table) {
    gpuem_candidate_init(&candidate, sizeof candidate);
    candidate.components = least++;
    candidate.covariance = covariance;
  }
  return table;
}

Selection select(const Data& data, std::vector<gpuem_candidate> table, int32_t criterion,
                 const FitOptions& options, Call call) {
  gpuem_model* best = nullptr;
  int64_t chosen = -1;
  gpuem_fit_report report;
  gpuem_fit_report_init(&report, sizeof report);
  call.check(gpuem_select(data.get(), table.data(), std::ssize(table), criterion, &options, &best,
                          &chosen, &report, &call));
  return {std::move(table), chosen, Model(best), report};
}

Bootstrap::Bootstrap(const Data& data, const Model& model, int64_t replicates,
                     const FitOptions& options, Call call)
    : blank_(model.info().components, model.info().columns) {
  gpuem_bootstrap* made = nullptr;
  call.check(gpuem_bootstrap_create(data.get(), model.get(), replicates, &options, &made, &call));
  handle_.reset(made, gpuem_bootstrap_destroy);
}

gpuem_bootstrap_info Bootstrap::info() const {
  Call call;
  auto info = initialised(gpuem_bootstrap_info_init);
  call.check(gpuem_bootstrap_describe(get(), &info, &call));
  return info;
}

template <class Function, class... Arguments>
Mixture Bootstrap::read(Function function, Arguments... arguments) const {
  Call call;
  Mixture result = blank_;
  const auto [weights, means, covariances] = describe(result);
  call.check(function(get(), arguments..., &weights, &means, &covariances, &call));
  return result;
}

Mixture Bootstrap::errors() const { return read(gpuem_bootstrap_errors); }

Mixture Bootstrap::quantile(double probability) const {
  return read(gpuem_bootstrap_quantile, probability);
}

Mixture Bootstrap::replicate(int64_t number) const { return read(gpuem_bootstrap_get, number); }

std::vector<Matrix> impute_multiple(const Data& data, const Model& model, int64_t count,
                                    const FitOptions& options, Call call) {
  std::vector tables(count, Matrix(data.info().rows, data.info().columns, NAN));
  std::vector<gpuem_array> arrays(count);
  for (int64_t i = 0; i < count; ++i) arrays[i] = describe(tables[i]);
  call.check(gpuem_impute_multiple(data.get(), model.get(), &options, nullptr, arrays.data(), count,
                                   &call));
  return tables;
}

FitOptions cancelling_after(int64_t& passes) {
  FitOptions options;
  options.user = &passes;
  options.progress = [](void* limit, int64_t done, double /*loglik*/) -> int32_t {
    return done >= *static_cast<int64_t*>(limit) ? 1 : 0;
  };
  return options;
}

void check_refused(gpuem_status status, std::string_view cause,
                   const std::function<void()>& attempt) {
  Failure seen(GPUEM_OK, "");
  try {
    attempt();
  } catch (const Failure& failure) {
    seen = failure;
  }
  const std::string_view message = seen.what();
  CAPTURE(cause, message);
  CHECK(seen.status == status);
  CHECK(message.find(cause) != std::string_view::npos);
}

}  // namespace test
