#include "cgroup.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace gpuem {
namespace {

/// Version 2 has both numbers in one file, and writes no quota as "max". Version 1 writes -1.
double cores_of(const std::string& folder) {
  double quota = 0;
  double period = 0;
  const bool found = std::ifstream(folder + "/cpu.max") >> quota >> period ||
                     (std::ifstream(folder + "/cpu.cfs_quota_us") >> quota &&
                      std::ifstream(folder + "/cpu.cfs_period_us") >> period);
  return found && quota > 0 ? quota / period : HUGE_VAL;
}

}  // namespace

double cgroup_cores(const std::string& proc, const std::string& sys) {
  double cores = HUGE_VAL;
  std::ifstream groups(proc);
  // Lines are "number:controllers:path". Version 2 names no controller.
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount = controllers.empty() ? sys : sys + "/cpu";
    for (; path.starts_with('/'); path.erase(path.rfind('/'))) {
      cores = std::min(cores, cores_of(mount + path));
    }
    cores = std::min(cores, cores_of(mount));
  }
  return cores;
}

}  // namespace gpuem
