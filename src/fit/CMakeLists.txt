target_sources(gpuem_core PRIVATE fit.cpp)
