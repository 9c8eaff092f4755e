// What the user is told about a model.
#pragma once

#include <vector>

#include "fit/setting.hpp"

namespace gpuem {

/// The flags for degenerate columns, and for collapsed and starved components.
std::vector<Flag> health_flags(const Mixture& mixture, const Summary& summary, const Floors& floors,
                               Workers workers);

/// Those, and the flags for a fit that stopped early and for columns never observed together.
std::vector<Flag> fit_flags(const Fit& fit, const Setting& setting);

}  // namespace gpuem
