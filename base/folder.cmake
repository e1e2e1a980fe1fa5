# toml++ is used from its headers alone, in one file, so that no program needs its shared library.
find_path(FOVEA_TOML_INCLUDE toml++/toml.h REQUIRED)
target_include_directories(fovea SYSTEM PRIVATE ${FOVEA_TOML_INCLUDE})
set_property(SOURCE base/config_file.cpp APPEND PROPERTY COMPILE_OPTIONS -O1)
