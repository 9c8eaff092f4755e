// One thread's part in a pass: it takes a run of rows through the E-step, tile by tile.
#pragma once

#include <memory>
#include <vector>

#include "cpu/pooling.hpp"
#include "cpu/route.hpp"
#include "cpu/row_writer.hpp"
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
  /// Only for the pooled method.
  Pooling<T>& pooling() { return *pooling_; }

 private:
  double run_tile(int64_t first, int rows, const Visit& visit, TileRoute<T>& route);
  void read_assignment(const Tile<T>& tile);
  /// Idle rows add nothing, but an illegal entry for one of them must still reach the mass.
  void check_assignment(const Group& group, int64_t first, int64_t last, double& mass) const;
  /// Copies the log-densities to the shares, with minus infinity where a known label forbids one.
  void rule_out_others(const Tile<T>& tile, const double* log_densities);
  const double* row_weights(const Tile<T>& tile, int model);

  const Pass<T>& pass_;
  MatrixWork matrix_work_;
  std::vector<std::unique_ptr<TileRoute<T>>> routes_;  // by Route, or one for all groups
  std::unique_ptr<Pooling<T>> pooling_;                // if there is one, it calls the routes
  RowWriter<T> writer_;
  Buffer<double> shares_;
  Buffer<double> log_densities_;  // only for outputs: otherwise the shares take their place
  Buffer<double> resampled_;
};

}  // namespace gpuem::cpu
