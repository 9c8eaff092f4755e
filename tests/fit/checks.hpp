// What the tests of the fit share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "statistics/structures.hpp"
#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/problems.hpp"

namespace test {

/// Independent standard normal draws.
Matrix normal_table(int64_t rows, int64_t columns, uint64_t seed);

/// Makes each cell a gap with this chance.
void hide(Matrix& table, double share, uint64_t seed);

/// The rows of `top`, then those of `bottom`.
Matrix stack(Matrix top, const Matrix& bottom);

/// The components in the order of their means in the first column.
Mixture sorted(const Mixture& mixture);

/// Default options, but for these.
FitOptions seeded(uint64_t seed, double tolerance = 0.01);
FitOptions starting_at(const Mixture& start, double tolerance = 0.01);
FitOptions of_type(int32_t structure, FitOptions options = {});

/// A fit from a start whose covariances have the type that the options name.
Fit fit_from(const Data& data, const Mixture& start, FitOptions options);

/// The recipe's problem, but with its rows drawn from a mixture of this type.
Problem generate(const Recipe& recipe, int32_t structure);

std::vector<gpuem_flag> flags_of(const Model& model, int32_t kind);

/// Checks that the fit converged without a flag.
void check_sound(const Fit& result);

/// Checks that the library takes the model back, also once rounded to the data's precision, and
/// that the reported log-likelihood is the model's.
void check_usable(const Data& data, const Fit& result);

}  // namespace test
