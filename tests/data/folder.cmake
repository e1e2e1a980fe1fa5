# The tests make their files with other encoders than Fovea's own.
fovea_link_library(test_data jpeg jpeglib.h libjpeg-dev)
fovea_link_library(test_data deflate libdeflate.h libdeflate-dev)
if(FOVEA_WEBP)
  fovea_link_library(test_data webp webp/encode.h libwebp-dev)
  target_compile_definitions(test_data PRIVATE FOVEA_WEBP)
endif()
