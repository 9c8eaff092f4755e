target_sources(gpuem_core PRIVATE
  bootstrap.cpp choice.cpp matching.cpp multiple_imputation.cpp refitter.cpp)
