find_package(CLI11 REQUIRED)
target_link_libraries(fovea PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")

# CLI11 is slow to compile, so one file holds it for every executable, and is not optimised.
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
set_source_files_properties(apps/command.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                        COMPILE_DEFINITIONS FOVEA_VERSION="${PROJECT_VERSION}")

foreach(app bench eval experiment export predict report train)
  add_executable(fovea-${app} apps/main.cpp)
  target_compile_definitions(fovea-${app} PRIVATE FOVEA_MAIN=${app}_main)
  target_link_libraries(fovea-${app} PRIVATE fovea)
endforeach()
