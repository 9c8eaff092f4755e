#include "pieces.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "support/oracle.hpp"

namespace test {

Totals::Totals(const Model& model) {
  Call call;
  gpuem_statistics* made = nullptr;
  call.check(gpuem_statistics_create(model.get(), &made, &call));
  handle_.reset(made, gpuem_statistics_destroy);
}

void Totals::add(const Data& data, const std::optional<gpuem_array>& assignment, Call call) const {
  call.check(gpuem_statistics_add(get(), data.get(), assignment ? &*assignment : nullptr, &call));
}

void Totals::merge(const Totals& other) const {
  Call call;
  call.check(gpuem_statistics_merge(get(), other.get(), &call));
}

void Totals::merge(const Vector& exported) const {
  Call call;
  const gpuem_array array = describe(exported);
  call.check(gpuem_statistics_import(get(), &array, &call));
}

gpuem_statistics_info Totals::info() const {
  Call call;
  auto info = initialised(gpuem_statistics_info_init);
  call.check(gpuem_statistics_describe(get(), &info, &call));
  return info;
}

namespace {

Vector filled(const Totals& totals, decltype(gpuem_statistics_export) fill, int64_t length) {
  Call call;
  Vector values(length, NAN);
  const gpuem_array array = describe(values);
  call.check(fill(totals.get(), &array, &call));
  return values;
}

}  // namespace

Vector Totals::masses() const { return filled(*this, gpuem_statistics_masses, info().components); }
Vector Totals::exported() const { return filled(*this, gpuem_statistics_export, info().length); }

Model Totals::mstep() const {
  Call call;
  gpuem_model* next = nullptr;
  call.check(gpuem_statistics_mstep(get(), &next, &call));
  return Model(next);
}

Problem piece_of(const Problem& problem, int64_t first, int64_t last) {
  Labels rows(last - first);
  std::iota(rows.begin(), rows.end(), first);
  Problem piece{.table = problem.table.select(rows), .truth = problem.truth};
  for (const int64_t row : rows) {
    piece.labels.push_back(problem.labels[row]);
    if (!problem.weights.empty()) piece.weights.push_back(problem.weights[row]);
  }
  return piece;
}

Mixture expected_from_labels(const Problem& problem, const Model& model, int32_t structure) {
  const Matrix shares = one_hot(problem.labels, problem.truth.components());
  return constrained(oracle(problem.table, model.mixture(), problem.weights, &shares).next,
                     structure);
}

bool identical(const Vector& a, const Vector& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

}  // namespace test
