// What the routes through a group of rows have in common.
#pragma once

#include "backend.hpp"
#include "cpu/factors.hpp"
#include "cpu/method.hpp"
#include "tied.hpp"

namespace gpuem::cpu {

/// What all the workers of an engine read.
template <class T>
struct Pass {
  Pass(const Layout<T>& layout, const Kernels& kernels, const Job& job, Method method)
      : layout(layout),
        kernels(kernels),
        job(job),
        method(method),
        components(method.normals(), layout.groups),
        log_weights(job.shape.all_components()) {
    if (!method.pooled) return;
    const Type precision = sizeof(T) == sizeof(float) ? Type::kF32 : Type::kF64;
    frames.assign(job.shape.models, {job.shape.components, job.shape.columns, precision});
  }

  void set_weights(int model, const Mixture& mixture) {
    for (int k = 0; k < mixture.components; ++k) {
      log_weights[model * mixture.components + k] = std::log(mixture.weights[k]);
    }
  }

  /// Whether the rows' log-densities are wanted.
  [[nodiscard]] bool scores() const { return !job.assignment; }

  const Layout<T>& layout;
  const Kernels& kernels;
  Job job;
  Method method;
  Components<T> components;  // the method's normals
  Buffer<double> log_weights;
  std::vector<TiedFrame> frames;  // of each model, if pooled
};

/// A group of rows under one model, and where a task adds their sums.
struct Visit {
  const Group* group;
  const Mixture* mixture;
  int model;
  double* moments;  // Method::sums_size() of them
  double* duals;    // likewise, from the observed side

  /// The number of component k among those of all the models.
  [[nodiscard]] int component(int k) const { return model * mixture->components + k; }
  [[nodiscard]] int64_t offset(int k) const { return int64_t{k} * triangle(mixture->columns + 1); }
};

/// Conditional moments, gaps x rows, with each row's gaps in rising order.
struct Gaps {
  Matrix means;
  Matrix variances;

  [[nodiscard]] bool with_variances() const { return variances.data != nullptr; }
};

/// A tile under a route's first normal. What the route does not form is empty.
template <class T>
struct Solved {
  Centred<T> rows;  // the observed columns of a shared pattern, or completed rows
  Blocks blocks;
  Systems systems;  // `accumulate` follows changes to its solutions and inverses
};

/// One worker's way through the tiles of a group. Arrays of log-densities and of shares are
/// components x kRowStride.
template <class T>
class TileRoute {
 public:
  virtual ~TileRoute() = default;

  virtual void begin(const Visit& visit) = 0;

  /// Readies the tile for the next two functions, and fills its log-densities if the pass scores.
  virtual void score(const Tile<T>& tile, double* log_densities) = 0;

  /// The shares are responsibilities times row weights, followed by zeros.
  virtual void accumulate(const Tile<T>& tile, const double* shares) = 0;

  /// Fills in the distribution of the rows' gaps under component k.
  virtual void condition(const Tile<T>& tile, int k, const Gaps& gaps) = 0;

  /// After `score`.
  virtual Solved<T> solved(const Tile<T>& /*tile*/) { return {}; }

  /// Adds whatever sums are still held back.
  virtual void end() {}
};

}  // namespace gpuem::cpu
