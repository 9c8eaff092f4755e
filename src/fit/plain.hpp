// A fixed number of plain EM steps from one start, with as little as possible between passes.
#pragma once

#include "fit/setting.hpp"

namespace gpuem {

/// Empty if a pass overflows, which a Climb can recover from.
std::optional<Fit> run_plain_em(Mixture start, Setting& setting);

}  // namespace gpuem
