# The tests run every example. Outside this tree, each needs only find_package(fovea) and the target fovea::fovea.
foreach(example tensors new_op deformable_conv classifier own_kernel custom_network own_tools predict)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE fovea::fovea)
  target_compile_options(example_${example} PRIVATE -O0)  # They only build graphs.
  set_target_properties(example_${example} PROPERTIES OUTPUT_NAME ${example}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_test(NAME examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# The C++ snippets of a page of the manual continue one another, so together they make a program, which is run too.
foreach(page library adding-an-op architecture)
  set(source ${PROJECT_SOURCE_DIR}/docs/${page}.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  set(snippets "")
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND snippets "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
  endwhile()
  if(snippets STREQUAL "")
    message(FATAL_ERROR "${source} has no snippets")
  endif()
  configure_file(snippets.cpp.in ${page}.cpp @ONLY)
  add_executable(snippets_${page} ${CMAKE_CURRENT_BINARY_DIR}/${page}.cpp)
  target_link_libraries(snippets_${page} PRIVATE fovea::fovea)
  target_compile_options(snippets_${page} PRIVATE -O0 -Wno-unused-variable)
  set_target_properties(snippets_${page} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(FOVEA_ONNX)  # Two of the pages export.
    add_test(NAME snippets_${page} COMMAND snippets_${page})
  endif()
endforeach()
