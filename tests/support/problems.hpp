// Seeded random mixtures, and incomplete tables drawn from them.
#pragma once

#include <iosfwd>
#include <random>

#include "matrix.hpp"

namespace test {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}
  double uniform(double low = 0, double high = 1) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  double normal() { return normal_(engine_); }
  /// From `low` to `high`, both included.
  int64_t integer(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(engine_);
  }

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

struct Recipe {
  int64_t rows;
  int64_t columns;
  int64_t components;
  double missing = 0;     // each cell's chance of being a gap
  int64_t patterns = 0;   // rows take their gaps from a pool this large; with 0 each draws its own
  double rare = 0;        // the share of rows that draw their own gaps although there is a pool
  bool weighted = false;  // weights from 0.25 to 3, and 0 for one row in ten
  double separation = 3;  // typical distance between two means, in standard deviations
  double variety = 1;     // how much the covariances differ: with 0 they are equal
  double condition = 20;  // of each covariance, roughly; the largest eigenvalue is near 1
  uint64_t seed = 1;
};

std::ostream& operator<<(std::ostream& text, const Recipe& recipe);

struct Problem {
  Matrix table;    // every column is observed somewhere; rows may be wholly missing
  Vector weights;  // empty unless the recipe is weighted
  Labels labels;   // the component that each row came from
  Mixture truth;
};

/// The values are exact in f32, so that both precisions see the same table.
Problem generate(const Recipe& recipe);

/// Rows of positive numbers that sum to 1.
Matrix random_responsibilities(int64_t rows, int64_t components, uint64_t seed);

}  // namespace test
