#include "problems.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ostream>

namespace test {
namespace {

struct Rotation {
  int64_t a;
  int64_t b;
  double cosine;
  double sine;
};

/// A square root of a covariance: scales, then plane rotations. Applying it costs D log D.
struct Root {
  void rotate(Vector& x) const {
    for (const auto& [a, b, cosine, sine] : rotations) {
      const double first = x[a];
      x[a] = cosine * first - sine * x[b];
      x[b] = sine * first + cosine * x[b];
    }
  }

  Vector draw(Random& random) const {
    Vector x = scales;
    for (double& value : x) value *= random.normal();
    rotate(x);
    return x;
  }

  Vector scales;
  std::vector<Rotation> rotations;
};

/// `shared` is copied, so that all components start from one root; `own` makes them differ.
Root random_root(const Recipe& recipe, Random shared, Random& own) {
  const int64_t d = recipe.columns;
  Root root;
  for (int64_t j = 0; j < d; ++j) {
    const double depth = static_cast<double>(j) / static_cast<double>(std::max<int64_t>(d - 1, 1));
    root.scales.push_back(std::pow(recipe.condition, -depth / 2) *
                          std::exp(recipe.variety * own.uniform(-0.3, 0.3)));
  }
  for (int64_t i = 0; i < d * static_cast<int>(std::bit_width<uint64_t>(d - 1)); ++i) {
    const double angle = std::numbers::pi * (shared.uniform() + recipe.variety * own.uniform());
    root.rotations.push_back(
        {i % d, (i + shared.integer(1, d - 1)) % d, std::cos(angle), std::sin(angle)});
  }
  return root;
}

void set_covariance(Mixture& mixture, int64_t k, const Root& root) {
  const int64_t d = mixture.columns();
  std::vector<Vector> lines(d, Vector(d));
  for (int64_t a = 0; a < d; ++a) {
    lines[a][a] = root.scales[a] * root.scales[a];
    root.rotate(lines[a]);
  }
  Vector column(d);
  for (int64_t b = 0; b < d; ++b) {
    for (int64_t a = 0; a < d; ++a) column[a] = lines[a][b];
    root.rotate(column);
    for (int64_t a = 0; a <= b; ++a) {
      mixture.covariance(k, a, b) = mixture.covariance(k, b, a) = column[a];
    }
  }
}

void normalise(double* values, int64_t count) {
  const double total = std::accumulate(values, values + count, 0.0);
  for (int64_t i = 0; i < count; ++i) values[i] /= total;
}

/// Hides cells, but column j stays observed in pattern or row j (modulo their number).
void hide(Matrix& table, const Recipe& recipe, Random& random) {
  const auto hidden = [&](int64_t line, int64_t lines, int64_t j) {
    return random.uniform() < recipe.missing && j % lines != line;
  };
  Matrix pool(recipe.patterns, table.columns);
  for (int64_t p = 0; p < pool.rows; ++p) {
    for (int64_t j = 0; j < pool.columns; ++j) pool(p, j) = hidden(p, pool.rows, j) ? 1 : 0;
  }
  for (int64_t i = 0; i < table.rows; ++i) {
    const bool own = pool.rows == 0 || (i >= pool.rows && random.uniform() < recipe.rare);
    // Squaring makes some patterns far more common than others.
    const auto drawn = static_cast<int64_t>(std::pow(random.uniform(), 2) * 1e6) * pool.rows;
    const int64_t pattern = i < pool.rows ? i : drawn / 1'000'000;
    for (int64_t j = 0; j < table.columns; ++j) {
      if (own ? hidden(i, table.rows, j) : pool(pattern, j) != 0) table(i, j) = NAN;
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& text, const Recipe& recipe) {
  return text << recipe.rows << " x " << recipe.columns << ", K " << recipe.components
              << ", missing " << recipe.missing << ", patterns " << recipe.patterns << ", rare "
              << recipe.rare << (recipe.weighted ? ", weighted" : "") << ", condition "
              << recipe.condition << ", seed " << recipe.seed;
}

Problem generate(const Recipe& recipe) {
  const int64_t d = recipe.columns;
  Random random(recipe.seed);
  const Random shared(~recipe.seed);
  Problem problem{.table = Matrix(recipe.rows, d), .truth = Mixture(recipe.components, d)};
  Mixture& truth = problem.truth;
  std::vector<Root> roots;
  for (int64_t k = 0; k < recipe.components; ++k) {
    const Root& root = roots.emplace_back(random_root(recipe, shared, random));
    set_covariance(truth, k, root);
    const Vector direction = root.draw(random);
    for (int64_t j = 0; j < d; ++j) {
      truth.means(k, j) = direction[j] * recipe.separation / std::sqrt(2 * d);
    }
    truth.weights[k] = random.uniform(1, 2);
  }
  normalise(truth.weights.data(), recipe.components);

  Vector cumulative(recipe.components);
  std::partial_sum(truth.weights.begin(), truth.weights.end(), cumulative.begin());
  for (int64_t i = 0; i < recipe.rows; ++i) {
    const int64_t k = std::ranges::lower_bound(cumulative, random.uniform(0, cumulative.back())) -
                      cumulative.begin();
    problem.labels.push_back(k);
    const Vector noise = roots[k].draw(random);
    for (int64_t j = 0; j < d; ++j) {
      problem.table(i, j) = static_cast<float>(truth.means(k, j) + noise[j]);
    }
    if (!recipe.weighted) continue;
    const bool dropped = i >= std::max(d, recipe.patterns) && random.uniform() < 0.1;
    problem.weights.push_back(dropped ? 0 : static_cast<float>(random.uniform(0.25, 3)));
  }
  hide(problem.table, recipe, random);
  return problem;
}

Matrix random_responsibilities(int64_t rows, int64_t components, uint64_t seed) {
  Random random(seed);
  Matrix result(rows, components);
  for (double& value : result.values) value = std::exp(random.normal());
  for (int64_t i = 0; i < rows; ++i) normalise(&result(i, 0), components);
  return result;
}

}  // namespace test
