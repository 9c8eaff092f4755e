// Finds the patterns that enough rows share, and puts every row in a group.
#pragma once

#include "cpu/layout.hpp"
#include "cpu/scan.hpp"

namespace gpuem::cpu {

struct Grouping {
  /// Their rows are not yet counted, and some have none. Only shared patterns have column lists.
  Groups groups;
  Buffer<std::uint32_t> group_of_row;
};

/// The result does not depend on the number of threads.
Grouping group_rows(const Scan& scan, Team& team);

}  // namespace gpuem::cpu
