# These use instructions that only the H100 and its like have, and are launched on no other card. So
# they are built for it alone, whichever architectures the rest has, and however those were named.
string(REGEX REPLACE "(^| )-(gencode|arch)[= ][^ ]+" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")
add_library(gpuem_hopper_kernels OBJECT
  panel_scores.cu panel_sums.cu panel_totals.cu project_halves.cu scatter_halves.cu
  screen_scores.cu screen_sums.cu)
set_target_properties(gpuem_hopper_kernels PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(gpuem_hopper_kernels PRIVATE -gencode=arch=compute_90a,code=sm_90a)
