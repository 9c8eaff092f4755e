// What the entry points that fit share: reading the options, and handing over the result.
#pragma once

#include "call.hpp"
#include "fit/fit.hpp"

namespace gpuem::capi {

FitOptions checked_options(const gpuem_fit_options& given, int64_t components,
                           const Summary& summary, Call& context);

/// Sets `*model`, the trace that the options ask for, and `*report` unless that is null.
void deliver(Fit result, const Rows& rows, const gpuem_fit_options& given, gpuem_model** model,
             gpuem_fit_report* report);

}  // namespace gpuem::capi
