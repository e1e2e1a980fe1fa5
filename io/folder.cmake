# A program loads these libraries only if it calls the code that uses them, so the others start without the delay.
target_link_options(fovea INTERFACE LINKER:--as-needed)

fovea_link_library(fovea md sha2.h libmd-dev)

include(CMakeDependentOption)
find_package(CURL 7.85 QUIET)
cmake_dependent_option(FOVEA_HUB "Download weights from the Hugging Face hub" ON CURL_FOUND OFF)
if(FOVEA_HUB)
  set_source_files_properties(io/download.cpp PROPERTIES COMPILE_DEFINITIONS FOVEA_HUB)
  target_link_libraries(fovea PRIVATE CURL::libcurl)
endif()

find_package(Protobuf QUIET)
find_library(FOVEA_onnx_proto_LIBRARY onnx_proto)
cmake_dependent_option(FOVEA_ONNX "Export models to ONNX" ON "Protobuf_FOUND;FOVEA_onnx_proto_LIBRARY" OFF)
set(FOVEA_ONNX_DEFINITIONS FOVEA_ONNX ONNX_ML=1 ONNX_NAMESPACE=onnx)
if(FOVEA_ONNX)
  set_source_files_properties(io/onnx_graph.cpp PROPERTIES COMPILE_DEFINITIONS "${FOVEA_ONNX_DEFINITIONS}")
  fovea_link_library(fovea onnx_proto onnx/onnx_pb.h libonnx-dev)
  target_link_libraries(fovea PRIVATE protobuf::libprotobuf)
endif()
