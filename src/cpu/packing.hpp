// The second reading of a table, which copies each row into its group.
#pragma once

#include "cpu/grouping.hpp"

namespace gpuem::cpu {

/// Rows keep their order within a group. The weights are held only if `weighted`.
template <class T>
Layout<T> pack_rows(const Table& table, Grouping grouping, bool weighted, Team& team);

}  // namespace gpuem::cpu
