# A program loads these libraries only if it calls the code that uses them, so the others start without the delay.
target_link_options(fovea INTERFACE LINKER:--as-needed)

include(CMakeDependentOption)
find_package(CURL 7.85 QUIET)
find_package(OpenSSL QUIET COMPONENTS Crypto)
cmake_dependent_option(FOVEA_HUB "Download weights from the Hugging Face hub" ON "CURL_FOUND;OpenSSL_FOUND" OFF)
message(STATUS "Fovea: hub downloads (libcurl, libcrypto): ${FOVEA_HUB}")
if(FOVEA_HUB)
  set_source_files_properties(src/fovea/io/download.cpp PROPERTIES COMPILE_DEFINITIONS FOVEA_HUB)
  target_link_libraries(fovea PRIVATE CURL::libcurl OpenSSL::Crypto)
endif()
