// How much searching a fit can afford. It depends on sizes alone, so a repeated fit repeats.
#pragma once

#include <vector>

#include "fit/fit.hpp"

namespace gpuem {

struct Plan {
  struct Stage {
    int64_t stride;    // its sample has one row in this many
    double passes;     // its budget, counting each model in a pass
    int entrants = 0;  // how many climbs it takes from the stage before
    int moves = 0;     // in one generation,
    int regrown = 0;   // of which this many grow and shrink the mixture
    int patience = 0;  // generations in a row that may fail to improve
  };

  /// A labelled table is never sampled, as a sample could lack the few rows of a label.
  Plan(const Summary& summary, const FitOptions& options, bool labelled);

  int starts = 1;
  int most_at_once;  // climbs that fit the memory
  int reserves;      // climbs that are kept while new ones enter
  /// The starts are drawn in the first, and the last has all rows.
  std::vector<Stage> stages;
};

}  // namespace gpuem
