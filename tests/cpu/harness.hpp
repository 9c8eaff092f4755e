// Drives the CPU back end below the C ABI.
#pragma once

#include <set>

#include "cpu/rows.hpp"
#include "support/problems.hpp"

namespace test {

gpuem::Array view(const Matrix& matrix);
gpuem::Array view(const Vector& vector);
gpuem::Mixture to_core(const Mixture& mixture,
                       gpuem::Structure structure = gpuem::Structure::kFull);

/// The routes that the problem's rows take.
std::set<gpuem::cpu::Route> routes(const Problem& problem);

/// A problem's rows, prepared.
struct Prepared {
  explicit Prepared(const Problem& problem, gpuem::Type precision = gpuem::Type::kF64,
                    const gpuem::cpu::Kernels& kernels = gpuem::cpu::supported_kernels().front(),
                    int threads = 1);

  /// One pass with a model for each mixture. The job's shape is filled in.
  Vector statistics(const std::vector<Mixture>& mixtures, gpuem::Job job = {});

  /// The M-step from one model's statistics.
  Mixture maximise(Vector statistics, const Mixture& current);

  /// As which the mixtures are read. Their matrices must have it.
  gpuem::Structure structure = gpuem::Structure::kFull;
  gpuem::Context context;
  std::unique_ptr<gpuem::Rows> rows;
};

}  // namespace test
