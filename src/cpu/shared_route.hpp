// Rows that share a pattern. They are whitened and summed on their observed columns alone. The
// conditional mean is linear, so it is applied to the sums once, at the end.
#pragma once

#include <memory>

#include "cpu/route.hpp"

namespace gpuem::cpu {

template <class T>
std::unique_ptr<TileRoute<T>> shared_route(const Pass<T>& pass, MatrixWork& work);

}  // namespace gpuem::cpu
