// Rows with a pattern of their own, and fewer gaps than values. With P the precision, m the gaps
// and z the centred row with zeros at m, the gaps' conditional mean solves P[m, m] x = -(P z)[m],
// and their conditional covariance is the inverse of P[m, m]. The completed row is then whitened
// and summed like a complete one.
#pragma once

#include <memory>

#include "cpu/route.hpp"

namespace gpuem::cpu {

template <class T>
std::unique_ptr<TileRoute<T>> missing_side(const Pass<T>& pass);

}  // namespace gpuem::cpu
