# Eigen's own version check would refuse 5 where 3.4 is asked for.
find_package(Eigen3 REQUIRED NO_MODULE)
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Fovea needs Eigen 3.4 or later, but found ${Eigen3_VERSION}")
endif()
find_package(Threads REQUIRED)
target_link_libraries(fovea PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> Threads::Threads)

# The check of the processor must itself run on any, so it alone is built without FOVEA_ARCH.
set(check ${CMAKE_CURRENT_LIST_DIR}/processor_check.cpp)
set(kernels ${sources})
list(REMOVE_ITEM kernels ${check})
set(kernel_options -march=${FOVEA_ARCH} -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 warns of the deliberately undefined vectors in its own AVX-512 header. Its tuning for Zen, which is about
  # latency, would split the kernels' multiply-adds.
  list(APPEND kernel_options -Wno-maybe-uninitialized -Wno-uninitialized)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND kernel_options -mtune=skylake-avx512)
  endif()
endif()
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${kernel_options}"
                                                  COMPILE_DEFINITIONS EIGEN_DONT_PARALLELIZE)
