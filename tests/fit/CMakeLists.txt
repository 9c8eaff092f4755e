target_sources(gpuem_tests PRIVATE checks.cpp control.cpp degenerate.cpp optimum.cpp right_fit.cpp)
