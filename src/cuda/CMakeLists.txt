target_sources(gpuem_core PRIVATE labelled.cpp regression.cpp
  algebra.cpp buffers.cpp chunk.cpp engine.cpp exchange.cpp gpu.cpp libraries.cpp plan.cpp
  rows.cpp runtime.cpp workspace.cpp diagonal_direct.cpp diagonal_engine.cpp diagonal_products.cpp
  diagonal_doubles.cpp diagonal_library.cpp diagonal_panels.cpp
  bypass.cpp halves_check.cpp link.cpp pooling.cpp tied_engine.cpp)
target_link_libraries(gpuem_core PUBLIC gpuem_kernels ${CMAKE_DL_LIBS})
set_source_files_properties(libraries.cpp TARGET_DIRECTORY gpuem_core PROPERTIES
  COMPILE_DEFINITIONS GPUEM_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
