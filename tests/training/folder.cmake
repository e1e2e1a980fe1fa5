add_executable(tiny_train training/program/tiny_train.cpp)
set_target_properties(tiny_train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(tiny_train PRIVATE -O0)
target_include_directories(tiny_train PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tiny_train PRIVATE fovea)

add_dependencies(test_training tiny_train fovea_programs)
target_compile_definitions(test_training PRIVATE FOVEA_TINY_TRAIN="$<TARGET_FILE:tiny_train>"
                           FOVEA_BIN_DIR="$<TARGET_FILE_DIR:fovea-train>"
                           FOVEA_MPIRUN="$<$<BOOL:${FOVEA_MPI}>:${MPIEXEC_EXECUTABLE}>")
