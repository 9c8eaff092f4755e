target_sources(gpuem_core PRIVATE
  algebra.cpp buffers.cpp chunk.cpp engine.cpp exchange.cpp gpu.cpp plan.cpp rows.cpp runtime.cpp
  workspace.cpp diagonal_direct.cpp diagonal_engine.cpp diagonal_products.cpp)
target_link_libraries(gpuem_core PUBLIC gpuem_kernels ${CMAKE_DL_LIBS})
# cuSOLVER and cuBLAS are opened at run time, from the toolkit unless the process has its own.
target_link_options(gpuem_core INTERFACE "LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}")
