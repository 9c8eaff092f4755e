// The CPU quota that a container or a service manager has set for this process.
#pragma once

#include <string>

namespace gpuem {

/// The smallest quota, in cores, from the process's cgroup up to the root, or infinity. `proc` and
/// `sys` stand for /proc/self/cgroup and /sys/fs/cgroup.
double cgroup_cores(const std::string& proc, const std::string& sys);

}  // namespace gpuem
