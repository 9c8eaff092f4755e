target_sources(gpuem_tests PRIVATE threads.cpp)

# This program has the library linked in, to reach its calls to malloc and its reading of cgroups.
add_executable(gpuem_resource_tests allocations.cpp cgroups.cpp memory.cpp)
target_link_libraries(gpuem_resource_tests PRIVATE
  gpuem_test_support gpuem_capi Catch2::Catch2WithMain)
target_link_options(gpuem_resource_tests PRIVATE
  "LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free")
gpuem_discover_tests(gpuem_resource_tests)
