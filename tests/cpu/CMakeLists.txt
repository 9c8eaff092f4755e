# These reach inside the library, to choose an instruction set and to see which routes rows take.
add_executable(gpuem_cpu_tests harness.cpp passes.cpp rows.cpp structures.cpp)
target_link_libraries(gpuem_cpu_tests PRIVATE
  gpuem_statistics_support gpuem_capi Catch2::Catch2WithMain)
gpuem_discover_tests(gpuem_cpu_tests)
