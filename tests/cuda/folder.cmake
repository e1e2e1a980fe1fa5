target_include_directories(test_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${FOVEA_CUDNN_INCLUDE_DIR})
target_compile_definitions(test_cuda PRIVATE FOVEA_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
                           FOVEA_KERNEL_CACHE="${CMAKE_CURRENT_BINARY_DIR}/kernel_cache")
# Kernels that were compiled for the host call back into the test for barriers and shuffles.
target_link_options(test_cuda PRIVATE "LINKER:--export-dynamic-symbol=fovea_host_*")
# The simulation's inner loops. Sanitizers and shadow stacks cannot follow a switch of fibers.
set_source_files_properties(cuda/simulated_libraries.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(cuda/fibers.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fcf-protection=none")

# With no GPU, none of this suite's cases runs, and CTest reports it as skipped.
add_test(NAME cuda_on_gpu COMMAND test_cuda --test-suite=gpu)
set_tests_properties(cuda_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "test cases: +0 \\|")
