// How much searching a fit can afford. It depends on sizes alone, so a repeated fit repeats.
#pragma once

#include <vector>

#include "fit/fit.hpp"

namespace gpuem {

struct Plan {
  struct Stage {
    int64_t stride;  // its sample has one row in this many
    int entrants;    // how many climbs it takes from the stage before
    double passes;   // its budget, counting each model in a pass
  };

  Plan(const Summary& summary, const FitOptions& options);

  int starts;
  int most_at_once;  // climbs that fit the memory
  int moves = 0;     // in one generation
  int patience = 0;  // generations in a row that may fail to improve
  /// The starts are drawn and rearranged in the first, and the last has all rows.
  std::vector<Stage> stages;
};

}  // namespace gpuem
