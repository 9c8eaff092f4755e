// One thread's part in a pass: it takes a run of rows through the E-step, tile by tile.
#pragma once

#include <array>
#include <memory>

#include "cpu/route.hpp"
#include "cpu/schedule.hpp"

namespace gpuem::cpu {

template <class T>
class Worker {
 public:
  explicit Worker(const Pass<T>& pass);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Adds the sums of the rows between the cuts, whose groups it puts in `visit` in turn, and
  /// writes their outputs. Returns their log-likelihood.
  double run(Cut from, Cut to, Visit visit);

  MatrixWork& matrix_work() { return matrix_work_; }

 private:
  double run_tile(const Tile<T>& tile, const Visit& visit, TileRoute<T>& route);
  void read_assignment(const Tile<T>& tile);
  void write_outputs(const Tile<T>& tile, const Visit& visit, const double* row_loglik);

  const Pass<T>& pass_;
  MatrixWork matrix_work_;
  std::array<std::unique_ptr<TileRoute<T>>, 3> routes_;  // by Route
  Buffer<double> shares_;
  Buffer<double> log_densities_;  // only for outputs: otherwise the shares take their place
};

}  // namespace gpuem::cpu
