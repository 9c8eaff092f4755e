// What one call runs on.
#pragma once

#include "team.hpp"

namespace gpuem {

struct Context {
  void* stream;  // a cudaStream_t
  Team team;
};

}  // namespace gpuem
