// Real data with the results of other packages.
#pragma once

#include <optional>
#include <string>

#include "matrix.hpp"

namespace test {

struct Case {
  std::string name;
  Matrix table;
  std::optional<Mixture> start;  // this and the next are absent for one component
  std::optional<Mixture> after_one_iteration;
  Mixture optimum;
  double loglik;                 // at the optimum, as are the next two
  Matrix responsibilities_head;  // of the first rows, if the case has them
  Matrix imputed_head;
};

// These read the folder that the environment variable GPUEM_CASES_DIR names, or else the CMake
// option of that name. If neither names one, they end the test as skipped.
Case read_case(const std::string& name);
std::vector<Case> full_covariance_cases();

}  // namespace test
