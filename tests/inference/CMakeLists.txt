target_sources(gpuem_tests PRIVATE bootstrap.cpp calls.cpp choice.cpp imputation.cpp)

# This reaches inside the library, because data cannot be made to switch labels on demand.
target_sources(gpuem_cpu_tests PRIVATE matching.cpp)
