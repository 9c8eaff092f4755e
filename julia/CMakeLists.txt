# Registers the package's tests. The package itself needs no build.
set(GPUEM_JULIA "" CACHE STRING "The julia executables to test with, if not the one on the PATH")

function(gpuem_add_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endfunction()

# Runs the script under each Julia, with GMMEM as the project, as the test <name>.<Julia's version>.
function(gpuem_add_julia_test name script)
  set(executables ${GPUEM_JULIA})
  if(NOT executables)
    find_program(executables_on_path julia NO_CACHE)
    set(executables ${executables_on_path})
  endif()
  if(NOT executables)
    gpuem_add_skipped_test(${name} "julia was not found; set GPUEM_JULIA")
    return()
  endif()
  foreach(julia IN LISTS executables)
    execute_process(COMMAND ${julia} --version OUTPUT_VARIABLE banner COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "[0-9.]+" version "${banner}")
    add_test(NAME ${name}.${version}
      COMMAND ${julia} --startup-file=no --project=${CMAKE_CURRENT_FUNCTION_LIST_DIR}
              ${ARGN} ${script})
    set_tests_properties(${name}.${version} PROPERTIES
      ENVIRONMENT GPUEM_LIBRARY=$<TARGET_FILE:gpuem> LABELS julia TIMEOUT 900)
  endforeach()
endfunction()

gpuem_add_julia_test(julia ${CMAKE_CURRENT_SOURCE_DIR}/test/runtests.jl --threads=2)
