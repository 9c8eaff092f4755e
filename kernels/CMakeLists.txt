add_library(gpuem_kernels STATIC
  narrow_pass.cu sweep_blocks.cu find_patterns.cu project.cu scatter.cu # the slowest to compile
  add_partials.cu block_sums.cu cholesky.cu label_moments.cu regress.cu sort_labels.cu
  draw_centres.cu elementwise.cu factors.cu find_masks.cu impute.cu
  large_blocks.cu narrow_matrices.cu pack_rows.cu pattern_moments.cu softmax.cu
  pooled_blocks.cu pooled_patterns.cu pooled_tiles.cu
  draw_rows.cu summarise_columns.cu
  diagonal_doubles.cu diagonal_moments.cu diagonal_products.cu diagonal_scores.cu
  diagonal_softmax.cu)

add_subdirectory(hopper)
target_sources(gpuem_kernels PRIVATE $<TARGET_OBJECTS:gpuem_hopper_kernels>)

foreach(target gpuem_kernels gpuem_hopper_kernels)
  target_include_directories(${target} PUBLIC . PRIVATE ../src)
  target_include_directories(${target} SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
  target_link_libraries(${target} PUBLIC CUDA::cudart_static)
  target_compile_options(${target} PRIVATE
    --expt-relaxed-constexpr $<$<BOOL:${GPUEM_TESTS}>:--Werror=all-warnings> -Xfatbin=-compress-all)
endforeach()
