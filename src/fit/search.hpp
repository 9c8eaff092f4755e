// The search for the best optimum: starts, rearrangements of the best, and ever larger samples.
#pragma once

#include "fit/setting.hpp"

namespace gpuem {

/// The fit, without its flags.
Fit search(Setting& setting);

}  // namespace gpuem
