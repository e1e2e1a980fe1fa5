# A user's project, which knows Fovea only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(app CXX)
find_package(fovea REQUIRED)
add_executable(app ../../examples/tensors.cpp)
target_link_libraries(app PRIVATE fovea::fovea)
