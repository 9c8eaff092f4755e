// Which components of a mixture could best be spared, and which look like two clusters in one.
#pragma once

#include <vector>

#include "fit/diagnosis.hpp"
#include "fit/setting.hpp"

namespace gpuem {

/// The covariance of the rows of two components together.
Eigen::MatrixXd joint_covariance(const Mixture& mixture, int a, int b);

/// What merges have left of an earlier search for neighbours.
struct Earlier {
  std::vector<int> neighbours;  // -1 where the component or its neighbour has changed; or empty
  std::vector<int> changed;
};

/// Components with a fault are the first to be merged.
struct Survey {
  Survey(const Mixture& mixture, const Summary& summary, const Setting& setting,
         const Earlier& earlier = {});
  void find_neighbours(const Mixture& mixture, const Earlier& earlier, Workers workers);
  void rank(const Mixture& mixture, const Diagnosis& diagnosis, Workers workers);

  std::vector<int> neighbours;  // of each component
  std::vector<int> spare;       // ranked by Runnalls's bound on the loss from merging them
  std::vector<int> loose;       // ranked by weight times volume
};

}  // namespace gpuem
