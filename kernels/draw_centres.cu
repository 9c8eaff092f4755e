// k-means++ for several starts at once, a launch a round, with no wait for the host.
//
// A thread owns a row and a start. Its arrival time and its row go into one word, so that an
// integer minimum finds the winner in any order. Launch latency bounds it.
#include "tables.hpp"
#include "threads.cuh"

namespace gpuem::kernels {
namespace {

__device__ const double* winner(const Race& race, int64_t centre) {
  return race.values + static_cast<std::uint32_t>(race.winners[centre]);
}

__global__ void race_kernel(Race race, Seeding seeding, int round) {
  const int start = static_cast<int>(blockIdx.y);
  const int64_t centre = int64_t{start} * seeding.components + round;
  unsigned long long earliest = ~0ULL;
  for_each(race.rows, [&](int64_t row) {
    double nearest = 1;
    if (round > 0) {
      double& kept = race.nearest[start * race.rows + row];
      nearest = seeding.distance(race.values + row, winner(race, centre - 1), race.rows);
      kept = nearest = round == 1 ? nearest : fmin(kept, nearest);
    }
    const float time = seeding.arrival(start, round, row, race.weights[row], nearest);
    earliest = min(earliest, (static_cast<unsigned long long>(__float_as_uint(time)) << 32U) | row);
  });
  for (int gap = kWarp / 2; gap > 0; gap /= 2) {
    earliest = min(earliest, __shfl_xor_sync(kAllLanes, earliest, gap));
  }
  if (lane_id() == 0) atomicMin(race.winners + centre, earliest);
}

__global__ void gather_kernel(Race race, int64_t count, int columns, double* centres) {
  for_each(count * columns,
           [&](int64_t i) { centres[i] = winner(race, i / columns)[i % columns * race.rows]; });
}

}  // namespace

void draw_centres(const Race& race, const Seeding& seeding, double* centres, cudaStream_t stream) {
  const dim3 grid(blocks_for(race.rows, 1024), seeding.starts);
  for (int round = 0; round < seeding.components; ++round) {
    race_kernel<<<grid, kThreads, 0, stream>>>(race, seeding, round);
  }
  const int64_t count = int64_t{seeding.starts} * seeding.components;
  gather_kernel<<<blocks_for(count * seeding.columns), kThreads, 0, stream>>>(
      race, count, seeding.columns, centres);
}

}  // namespace gpuem::kernels
