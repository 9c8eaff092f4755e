// Passes with diagonal or spherical covariances on a GPU.
#pragma once

#include <memory>

#include "rows.hpp"

namespace gpuem::cuda {

std::unique_ptr<Engine> make_diagonal_engine(const DeviceRows& rows, const Job& job,
                                             Context& context);

}  // namespace gpuem::cuda
