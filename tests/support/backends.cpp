#include "backends.hpp"

namespace test {

void skip_without_gpu() {
  if (gpuem_gpu_count() == 0) SKIP("no GPU can be used");
}

}  // namespace test
