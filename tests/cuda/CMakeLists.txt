# These reach inside the CUDA back end, so they link its objects in place of the shared library.
add_executable(gpuem_cuda_tests
  device_arrays.cpp device_memory.cpp diagonal.cpp general_kernels.cpp halves.cpp jobs.cpp
  kernel_paths.cpp panels.cpp small_passes.cpp statistics.cpp tied.cpp)
target_link_libraries(gpuem_cuda_tests PRIVATE
  gpuem_test_pieces gpuem_capi Catch2::Catch2WithMain)
gpuem_discover_tests(gpuem_cuda_tests)
