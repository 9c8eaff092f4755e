// The rows of any group under diagonal covariances. A gap drops out of the density, and adds its
// share times the variance to the squares.
#pragma once

#include <memory>

#include "cpu/route.hpp"

namespace gpuem::cpu {

template <class T>
std::unique_ptr<TileRoute<T>> diagonal_route(const Pass<T>& pass);

}  // namespace gpuem::cpu
