// Mixture parameters, always in f64 on the host.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "memory.hpp"
#include "portable.hpp"
#include "team.hpp"

namespace gpuem {

/// The limits of gpuem.h.
inline constexpr int kMostColumns = 4096;
inline constexpr int kMostComponents = 32768;

/// What the covariances are constrained to be. The values are those of gpuem.h's covariance types.
enum class Structure : std::int32_t { kFull, kTied, kDiagonal, kSpherical };

GPUEM_HOST_DEVICE constexpr bool is_diagonal(Structure structure) {
  return structure == Structure::kDiagonal || structure == Structure::kSpherical;
}

/// The sizes of a pass. Its models are independent, and share only the reading of the rows.
struct Shape {
  int models;
  int components;  // of each model
  int columns;
  Structure structure = Structure::kFull;

  /// Components are numbered through the models: model * components + k.
  [[nodiscard]] GPUEM_HOST_DEVICE int all_components() const { return models * components; }

  /// The numbers that hold one covariance: its diagonal, or the whole matrix.
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t covariance_size() const {
    return is_diagonal(structure) ? columns : int64_t{columns} * columns;
  }

  /// How many covariances a model has, and the free numbers in each.
  [[nodiscard]] int covariance_count() const {
    return structure == Structure::kTied ? 1 : components;
  }
  [[nodiscard]] int covariance_freedom() const {
    if (structure == Structure::kSpherical) return 1;
    return structure == Structure::kDiagonal ? columns : triangle(columns);
  }
};

/// The parameters that a fit leaves as they are.
struct Fixed {
  bool weights = false;
  bool means = false;
  bool covariances = false;
};

struct Mixture {
  Mixture(int components, int columns, Structure structure = Structure::kFull);

  [[nodiscard]] Shape shape(int models = 1) const {
    return {models, components, columns, structure};
  }
  [[nodiscard]] double* mean(int k) { return &means[int64_t{k} * columns]; }
  [[nodiscard]] const double* mean(int k) const { return &means[int64_t{k} * columns]; }

  /// D x D numbers, exactly symmetric, or D variances if the structure is diagonal. Tied components
  /// share one matrix, and a spherical one has D equal variances.
  [[nodiscard]] double* covariance(int k) { return &covariances[k * covariance_stride()]; }
  [[nodiscard]] const double* covariance(int k) const {
    return &covariances[k * covariance_stride()];
  }
  [[nodiscard]] int64_t covariance_stride() const {
    return structure == Structure::kTied ? 0 : shape().covariance_size();
  }
  [[nodiscard]] int covariance_count() const { return shape().covariance_count(); }

  /// An entry of the covariance as a matrix, whatever its structure.
  [[nodiscard]] double covariance(int k, int64_t i, int64_t j) const {
    if (!is_diagonal(structure)) return covariance(k)[i * columns + j];
    return i == j ? covariance(k)[i] : 0;
  }

  [[nodiscard]] int64_t free_parameters(Fixed fixed = {}) const;

  /// Takes the fixed parts from another mixture of its shape.
  void restore(Fixed fixed, const Mixture& source);

  int components;
  int columns;
  Structure structure;
  Buffer<double> weights;  // K, of which some may be 0
  Buffer<double> means;    // K x D
  Buffer<double> covariances;
};

/// Replaces a column-major matrix, of which it reads the lower triangle, with its Cholesky factor.
/// Returns whether it was positive definite.
bool cholesky(double* matrix, int order);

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
  std::vector<std::string> column_names;  // from a file, or none
};

}  // namespace gpuem
