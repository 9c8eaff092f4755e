// Hands a table to a back end.
#pragma once

#include <memory>

#include "backend.hpp"

namespace gpuem {

/// The place where a job on a host table should finish sooner. It depends on the sizes and on
/// whether there is a GPU, and never on timings, so that a repeated call gives the same bits.
int quicker_place(const Table& table, int64_t components, int64_t passes);

/// The table's arrays may be anywhere.
std::unique_ptr<Rows> prepare(Table table, int place, Type precision, Context& context);

/// The chosen rows as a table of their own, in the same place. It may lack a column, or have no
/// usable row.
std::unique_ptr<Rows> sample_rows(const Rows& rows, const Selection& selection, Context& context);

}  // namespace gpuem
