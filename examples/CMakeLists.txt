# The tests run every example. Outside this tree, each needs only find_package(fovea) and the target fovea::fovea.
foreach(example tensors new_op own_kernel custom_network predict)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE fovea::fovea)
  target_compile_options(example_${example} PRIVATE -O0)  # They only build graphs.
  set_target_properties(example_${example} PROPERTIES OUTPUT_NAME ${example}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_test(NAME examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
