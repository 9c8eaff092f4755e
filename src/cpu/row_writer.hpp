// Writes a tile's results to the caller's arrays.
#pragma once

#include "cpu/route.hpp"

namespace gpuem::cpu {

/// The E-step of a tile. The first two arrays are components x kRowStride.
struct Posteriors {
  const double* log_densities;
  const double* responsibilities;
  const double* row_loglik;
};

template <class T>
class RowWriter {
 public:
  explicit RowWriter(const Pass<T>& pass);

  void write_posteriors(const Tile<T>& tile, const Visit& visit, const Posteriors& results) const;

  /// The route has scored the tile, which starts at row `first` of its group.
  void write_gaps(const Tile<T>& tile, const Group& group, int64_t first, TileRoute<T>& route,
                  const double* responsibilities);

 private:
  const Pass<T>& pass_;
  Buffer<double> gaps_;  // room for the means and variances of one component and of the mixture
  Buffer<double> cells_;
};

}  // namespace gpuem::cpu
