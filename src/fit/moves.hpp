// New starts made from a mixture that is already fitted.
#pragma once

#include <vector>

#include "fit/setting.hpp"
#include "fit/starts.hpp"

namespace gpuem {

/// Starts that each free one component, by merging it into its nearest neighbour, and use it to
/// split another. With many components nearly every k-means++ start has two on one cluster and one
/// on two, which EM cannot mend. The first may soften the covariances instead. Each has the random
/// stream of its number, counted from `first`.
std::vector<Start> rearrange(const Mixture& mixture, int first, int count, const Summary& summary,
                             const Setting& setting);

/// The mixture with `extra` more components, from splitting loose ones. Once it has been fitted a
/// little, `shrink` keeps the splits that paid, which mends many faults at once.
Start grow(const Mixture& mixture, int extra, int number, const Summary& summary,
           const Setting& setting);

/// Merges the components that lose least by it, until K are left.
Start shrink(Mixture mixture, const Summary& summary, const Setting& setting);

/// A start for a larger table. A component that had too few rows in the sample is widened, as it
/// could take no others.
Start carry_over(Mixture mixture, const Summary& sample, const Setting& setting);

/// A start for a larger table that frees one component and spreads it over the table's range, where
/// it draws the rows that no other explains: a far cluster too rare to be in the sample.
Start cast_wide(const Mixture& mixture, const Summary& sample, const Summary& larger,
                const Setting& setting);

}  // namespace gpuem
