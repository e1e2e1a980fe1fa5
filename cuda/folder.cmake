# Only headers are needed to build: the driver and the libraries load when a GPU is first used, and NVRTC compiles the
# kernels then.
find_package(CUDAToolkit 12.3 QUIET)
find_path(FOVEA_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND FOVEA_CUDNN_INCLUDE_DIR)
  set(cuda_found ON)
else()
  set(cuda_found OFF)
endif()
option(FOVEA_CUDA "Build the CUDA backend" ${cuda_found})
if(NOT FOVEA_CUDA)
  set(sources)
  return()
elseif(NOT cuda_found)
  message(FATAL_ERROR "FOVEA_CUDA needs the CUDA toolkit 12.3 or later and cuDNN 9 (see FOVEA_CUDNN_INCLUDE_DIR)")
endif()

file(GLOB kernel_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cuh)
list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/ops/activation.h ${PROJECT_SOURCE_DIR}/ops/random_bits.h)
set(embedded ${PROJECT_BINARY_DIR}/generated/kernel_files.cpp)
add_custom_command(OUTPUT ${embedded}
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=${embedded}
                           -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   DEPENDS ${kernel_files} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
                   VERBATIM)
list(APPEND sources ${embedded})

target_include_directories(fovea SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${FOVEA_CUDNN_INCLUDE_DIR})
target_link_libraries(fovea PRIVATE ${CMAKE_DL_LIBS})
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_include_dir)
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_DEFINITIONS FOVEA_CUDA_INCLUDE_DIR="${cuda_include_dir}"
             FOVEA_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
file(GLOB runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.cpp)
set_property(SOURCE ${runtime_sources} APPEND PROPERTY COMPILE_DEFINITIONS FOVEA_WITH_CUDA)
