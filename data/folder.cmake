find_path(FOVEA_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
target_include_directories(fovea SYSTEM PRIVATE ${FOVEA_STB_INCLUDE})
fovea_link_library(fovea exif libexif/exif-data.h libexif-dev)
fovea_link_library(fovea deflate libdeflate.h libdeflate-dev)
fovea_link_library(fovea jpeg jpeglib.h libjpeg-dev)

# libheif and libtiff need many other libraries in turn, so a portable build goes without them.
find_path(FOVEA_webp_INCLUDE webp/decode.h)
find_path(FOVEA_heif_INCLUDE libheif/heif.h)
find_package(TIFF 4.5 QUIET)
include(CMakeDependentOption)
cmake_dependent_option(FOVEA_WEBP "Read and write WebP images" ON FOVEA_webp_INCLUDE OFF)
cmake_dependent_option(FOVEA_HEIF "Read HEIC and AVIF images" ON "FOVEA_heif_INCLUDE;NOT FOVEA_PORTABLE" OFF)
cmake_dependent_option(FOVEA_TIFF "Read TIFF images" ON "TIFF_FOUND;NOT FOVEA_PORTABLE" OFF)
if(FOVEA_WEBP)
  fovea_link_library(fovea webpmux webp/mux.h libwebp-dev)
  fovea_link_library(fovea webp webp/decode.h libwebp-dev)
  find_library(FOVEA_libsharpyuv.a_LIBRARY libsharpyuv.a)  # Part of libwebp's encoder until version 1.3.
  if(FOVEA_PORTABLE AND FOVEA_libsharpyuv.a_LIBRARY)
    fovea_link_library(fovea sharpyuv webp/decode.h libwebp-dev)
  endif()
  set_source_files_properties(data/image/codecs/webp.cpp PROPERTIES COMPILE_DEFINITIONS FOVEA_WEBP)
endif()
if(FOVEA_HEIF)
  fovea_link_library(fovea heif libheif/heif.h libheif-dev)
  set_source_files_properties(data/image/codecs/heif.cpp PROPERTIES COMPILE_DEFINITIONS FOVEA_HEIF)
endif()
if(FOVEA_TIFF)
  fovea_link_library(fovea tiff tiffio.h libtiff-dev)
  set_source_files_properties(data/image/codecs/tiff.cpp PROPERTIES COMPILE_DEFINITIONS FOVEA_TIFF)
endif()

# stb's functions are static here, and Fovea calls only some.
set_property(SOURCE data/image/codecs/stb.cpp data/image/codecs/png_encoding.cpp APPEND PROPERTY COMPILE_OPTIONS
             -Wno-unused-function)
# Below -O3, GCC leaves stb's loop over a PNG's rows unvectorised.
set_property(SOURCE data/image/codecs/png_encoding.cpp APPEND PROPERTY COMPILE_OPTIONS -O3)
