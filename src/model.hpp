// Mixture parameters, always in f64 on the host.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "memory.hpp"
#include "portable.hpp"
#include "team.hpp"

namespace gpuem {

/// The sizes of a pass. Its models are independent, and share only the reading of the rows.
struct Shape {
  int models;
  int components;  // of each model
  int columns;

  /// Components are numbered through the models: model * components + k.
  [[nodiscard]] GPUEM_HOST_DEVICE int all_components() const { return models * components; }
};

struct Mixture {
  Mixture(int components, int columns);

  [[nodiscard]] double* mean(int k) { return &means[int64_t{k} * columns]; }
  [[nodiscard]] const double* mean(int k) const { return &means[int64_t{k} * columns]; }
  [[nodiscard]] double* covariance(int k) { return &covariances[int64_t{k} * columns * columns]; }
  [[nodiscard]] const double* covariance(int k) const {
    return &covariances[int64_t{k} * columns * columns];
  }
  [[nodiscard]] int64_t free_parameters() const {
    return int64_t{components} * triangle(columns + 1) - 1;
  }

  int components;
  int columns;
  Buffer<double> weights;      // K, of which some may be 0
  Buffer<double> means;        // K x D
  Buffer<double> covariances;  // K x D x D, exactly symmetric
};

/// These refuse parameters that a caller gave, and remove the rounding that they allow: weights
/// that do not quite sum to 1, and covariances that are not quite symmetric.
void check_weights(Mixture& mixture);
void check_means(const Mixture& mixture);
void check_covariances(Mixture& mixture, Team& team);

/// Something that the user should know about a model.
struct Flag {
  /// The values are those of gpuem_flag's kind.
  enum class Kind : std::int32_t {
    kNotConverged = 1,
    kCollapsed,
    kStarved,
    kConstantColumn,
    kCollinear,
    kUnidentified,
  };

  Kind kind;
  std::string text;  // from `message`
  int component = -1;
  int column = -1;
  int other_column = -1;
};

struct Model {
  Mixture mixture;
  std::vector<Flag> flags;
};

}  // namespace gpuem
