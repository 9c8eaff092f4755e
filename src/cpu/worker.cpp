#include "cpu/worker.hpp"

#include "cpu/float_mode.hpp"
#include "cpu/missing_side.hpp"
#include "cpu/observed_side.hpp"
#include "cpu/row_systems.hpp"
#include "cpu/shared_route.hpp"

namespace gpuem::cpu {

template <class T>
Worker<T>::Worker(const Pass<T>& pass)
    : pass_(pass),
      matrix_work_(pass.kernels, pass.job.shape.columns),
      routes_{shared_route(pass, matrix_work_), missing_side(pass), observed_side(pass)},
      shares_(pass.job.shape.components * kRowStride),
      log_densities_(pass.job.outputs ? shares_.size() : 0) {}

template <class T>
double Worker<T>::run(Cut from, Cut to, Visit visit) {
  const Layout<T>& layout = pass_.layout;
  double loglik = 0;
  for (Cut at = from; at.group < to.group || (at.group == to.group && at.row < to.row);
       at = {at.group + 1, 0}) {
    const Group& group = layout.groups.list[at.group];
    const int64_t last = at.group == to.group ? to.row : group.rows;
    const int step = rows_per_step<T>(group, pass_.job.shape.components);
    TileRoute<T>& route = *routes_[static_cast<int>(group.route)];
    visit.group = &group;
    route.begin(visit);
    for (int64_t row = at.row; row < last; row += step) {
      const auto rows = static_cast<int>(std::min<int64_t>(step, last - row));
      const double part = run_tile(layout.tile(group, row, rows), visit, route);
      if (!group.idle) loglik += part;
    }
    route.end();
  }
  return loglik;
}

template <class T>
double Worker<T>::run_tile(const Tile<T>& tile, const Visit& visit, TileRoute<T>& route) {
  const Job& job = pass_.job;
  double* log_densities = job.outputs ? log_densities_.data() : shares_.data();
  route.score(tile, log_densities);
  double loglik = 0;
  double row_loglik[kRowStride];
  if (job.assignment) {
    read_assignment(tile);
  } else {
    loglik =
        pass_.kernels.softmax({.log_densities = log_densities,
                               .log_weights = pass_.components.log_weights(visit.first_component),
                               .row_weights = tile.weights,
                               .components = job.shape.components,
                               .rows = tile.rows,
                               .shares = shares_.data(),
                               .row_loglik = job.outputs ? row_loglik : nullptr});
    if (job.outputs) write_outputs(tile, visit, row_loglik);
  }
  if (job.moments) route.accumulate(tile, shares_.data());
  if (job.outputs.completed) route.impute(tile, shares_.data(), job.outputs.completed);
  return loglik;
}

template <class T>
void Worker<T>::read_assignment(const Tile<T>& tile) {
  const Assignment assignment = pass_.job.assignment;
  const int components = pass_.job.shape.components;
  for (int k = 0; k < components; ++k) {
    double* shares = &shares_[k * kRowStride];
    for (int row = 0; row < tile.rows; ++row) {
      const double weight = tile.weights == nullptr ? 1 : tile.weights[row];
      shares[row] = weight * assignment.responsibility(tile.origins[row], k, components);
    }
    std::fill(shares + tile.rows, shares + round_up(tile.rows, kMostLanes), 0.0);
  }
}

template <class T>
void Worker<T>::write_outputs(const Tile<T>& tile, const Visit& visit, const double* row_loglik) {
  const FloatMode mode(Denormals::kKeep);  // a tiny density is still a result
  const RowOutputs outputs = pass_.job.outputs;
  // An empty row gets the mixing weights themselves, which a logarithm and its inverse would round.
  const bool empty = visit.group->observed == 0;
  for (int row = 0; row < tile.rows; ++row) {
    int label = 0;
    double most = 0;
    for (int k = 0; k < pass_.job.shape.components; ++k) {
      const int64_t at = k * kRowStride + row;
      const double share = empty ? visit.mixture->weights[k] : shares_[at];
      outputs.store_component(tile.origins[row], k, empty ? 0 : log_densities_[at], share);
      label = share > most ? k : label;
      most = std::max(most, share);
    }
    outputs.store_row(tile.origins[row], empty ? 0 : row_loglik[row], label);
  }
}

template class Worker<float>;
template class Worker<double>;

}  // namespace gpuem::cpu
