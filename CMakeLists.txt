cmake_minimum_required(VERSION 3.25)
project(fovea VERSION 0.1.0 DESCRIPTION "A small, fast deep-learning framework for salient object detection" LANGUAGES CXX)

option(FOVEA_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(FOVEA_WERROR "Treat compiler warnings as errors" OFF)
set(FOVEA_ARCH native CACHE STRING "The processor to build for, as -march names it")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-sign-compare>"
                    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${FOVEA_WERROR}>>:-Werror>")

include(cmake/libraries.cmake)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)

add_library(fovea STATIC)
add_library(fovea::fovea ALIAS fovea)
set_target_properties(fovea PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(fovea PUBLIC cxx_std_20)
target_compile_options(fovea PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
target_include_directories(fovea PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(fovea PUBLIC fmt::fmt PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> OpenMP::OpenMP_CXX)

# A folder includes only the folders before it. One with dependencies or options of its own has a folder.cmake, which
# may also edit `sources`.
set(FOVEA_FOLDERS tensor ops autograd compiler cpu cuda runtime io nn optim models data metrics training)
foreach(folder IN LISTS FOVEA_FOLDERS)
  file(GLOB sources CONFIGURE_DEPENDS src/fovea/${folder}/*.cpp)
  include(src/fovea/${folder}/folder.cmake OPTIONAL)
  target_sources(fovea PRIVATE ${sources})
endforeach()

include(apps/apps.cmake OPTIONAL)
if(FOVEA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
