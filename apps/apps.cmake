find_package(CLI11 REQUIRED)

# CLI11 is slow to compile, so one file holds it for every executable.
add_library(fovea_command OBJECT apps/command.cpp)
target_include_directories(fovea_command PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(fovea_command PRIVATE FOVEA_VERSION="${PROJECT_VERSION}")
target_compile_options(fovea_command PRIVATE -O0)
target_link_libraries(fovea_command PUBLIC fovea PRIVATE CLI11::CLI11)
# An executable then loads only the shared libraries that it calls: fovea-predict starts without libcurl or MPI.
target_link_options(fovea_command INTERFACE LINKER:--as-needed)

foreach(app bench eval experiment export predict report train)
  add_executable(fovea-${app} apps/${app}.cpp)
  target_link_libraries(fovea-${app} PRIVATE fovea_command)
endforeach()
