add_executable(gpuem_c_caller caller.c)
target_link_libraries(gpuem_c_caller PRIVATE gpuem)
set_target_properties(gpuem_c_caller PROPERTIES C_EXTENSIONS OFF C_STANDARD_REQUIRED ON)
target_compile_options(gpuem_c_caller PRIVATE
  -pedantic-errors -Wconversion -Wshadow -Wstrict-prototypes -Wundef -Werror)
add_test(NAME abi.c99 COMMAND gpuem_c_caller)

add_test(NAME abi.library COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_library
  $<TARGET_FILE:gpuem> ${CMAKE_CURRENT_SOURCE_DIR}/baseline.cpp)

target_sources(gpuem_tests PRIVATE baseline.cpp struct_sizes.cpp)
