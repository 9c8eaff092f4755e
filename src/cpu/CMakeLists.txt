target_sources(gpuem_core PRIVATE prepare.cpp)
