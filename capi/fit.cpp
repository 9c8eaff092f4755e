// Entry points for the whole fit.
#include "call.hpp"
#include "fit_options.hpp"

using namespace gpuem;
using namespace gpuem::capi;

void gpuem_fit_options_init(gpuem_fit_options* options, size_t size) {
  initialise(options, size, {.tolerance = 0.01, .max_iterations = 10'000, .accelerate = 1});
}

void gpuem_fit_report_init(gpuem_fit_report* report, size_t size) { initialise(report, size, {}); }

gpuem_status gpuem_fit(const gpuem_data* data, int64_t components, const gpuem_fit_options* options,
                       gpuem_model** model, gpuem_fit_report* report, gpuem_call* call) {
  return guard(call, [&](Call& context) {
    const Rows& rows = *required(data, "data").rows;
    required(model, "the output for the model handle");
    if (report != nullptr) check_size(*report, "gpuem_fit_report");
    const auto given = options_or_defaults(options, gpuem_fit_options_init, "gpuem_fit_options");
    Fit result = fit(rows, checked_options(given, components, rows.summary(), context), context);
    deliver(std::move(result), rows, given, model, report);
  });
}
