#include "fit_options.hpp"

#include "call.hpp"
#include "parameters.hpp"

namespace gpuem::capi {
namespace {

static_assert(static_cast<int>(Stop::kCancelled) == GPUEM_CANCELLED);

void check_not_negative(double value, const char* name) {
  if (!is_valid_weight(value)) {
    fail(Failure::kInvalidArgument, name, " is ", value, ", but must be finite and not negative");
  }
}

}  // namespace

FitOptions checked_options(const gpuem_fit_options& given, int64_t components, int columns,
                           Context& context) {
  check_components(components);
  check_not_negative(given.tolerance, "the tolerance");
  check_not_negative(static_cast<double>(given.max_iterations), "the iteration limit");
  check_not_negative(given.starts, "the number of starts");
  check_not_negative(given.ridge, "the ridge");
  check_not_negative(static_cast<double>(given.trace_capacity), "trace_capacity");
  FitOptions options{.components = static_cast<int>(components),
                     .tolerance = given.tolerance,
                     .max_iterations = given.max_iterations,
                     .starts = given.starts,
                     .accelerate = given.accelerate != 0,
                     .seed = given.seed,
                     .ridge = given.ridge};
  const bool weights = given.start_weights != nullptr;
  const bool means = given.start_means != nullptr;
  const bool covariances = given.start_covariances != nullptr;
  if (weights || means || covariances) {
    const Parameters start(given.start_weights, given.start_means, given.start_covariances,
                           components, columns, Use::kInput);
    options.start = GivenStart{start.read(context), weights, means, covariances};
  }
  if (given.progress != nullptr) {
    options.progress = [callback = given.progress, user = given.user](int64_t passes, double best) {
      return callback(user, passes, best) != 0;
    };
  }
  return options;
}

void deliver(Fit result, const Rows& rows, const gpuem_fit_options& given, gpuem_model** model,
             gpuem_fit_report* report) {
  *model = new gpuem_model{std::move(result.model)};
  const int64_t traced =
      given.trace == nullptr ? 0 : std::min(given.trace_capacity, std::ssize(result.trace));
  std::copy_n(result.trace.begin(), traced, given.trace);
  if (report == nullptr) return;
  *report = {.size = report->size,
             .loglik = result.loglik,
             .iterations = result.iterations,
             .trace_length = traced,
             .stop = static_cast<int32_t>(result.stop),
             .starts = result.starts,
             .device = device_of(rows)};
}

}  // namespace gpuem::capi
