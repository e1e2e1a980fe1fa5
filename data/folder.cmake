find_path(FOVEA_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
target_include_directories(fovea SYSTEM PRIVATE ${FOVEA_STB_INCLUDE})
fovea_link_library(fovea exif libexif/exif-data.h libexif-dev)
fovea_link_library(fovea deflate libdeflate.h libdeflate-dev)

find_path(FOVEA_webp_INCLUDE webp/decode.h)
include(CMakeDependentOption)
cmake_dependent_option(FOVEA_WEBP "Read WebP images" ON FOVEA_webp_INCLUDE OFF)
if(FOVEA_WEBP)
  fovea_link_library(fovea webp webp/decode.h libwebp-dev)
  set_property(SOURCE data/image/image_file.cpp APPEND PROPERTY COMPILE_DEFINITIONS FOVEA_WEBP)
endif()

# stb's functions are static here, and Fovea calls only some.
set_property(SOURCE data/image/image_file.cpp data/image/image_encoding.cpp APPEND PROPERTY COMPILE_OPTIONS
             -Wno-unused-function)
