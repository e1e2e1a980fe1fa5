find_package(doctest REQUIRED)

add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC fovea doctest::doctest)
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           FOVEA_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Tests spend their time in the library, so optimising them only slows the build.
target_compile_options(test_main PUBLIC -O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
target_sources(test_main PRIVATE ${support})

# One executable for each folder of *_test.cpp files. A folder with needs of its own has a folder.cmake.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM suites REPLACE "/.*" "")
list(REMOVE_DUPLICATES suites)
if(NOT FOVEA_CUDA)
  list(REMOVE_ITEM suites cuda)
endif()
foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(test_${suite} ${sources})
  set_target_properties(test_${suite} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(test_${suite} PRIVATE test_main fovea_synthetic)
  add_test(NAME ${suite} COMMAND test_${suite})
  include(${suite}/folder.cmake OPTIONAL)
endforeach()

list(JOIN FOVEA_FOLDERS , folders)
foreach(check layers line_budget)
  add_test(NAME ${check} COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFOLDERS=${folders} -P
                                 ${CMAKE_CURRENT_SOURCE_DIR}/${check}.cmake)
endforeach()

if(FOVEA_INSTALL)
  add_test(NAME package
           COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
                   -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -P
                   ${CMAKE_CURRENT_SOURCE_DIR}/package/check.cmake)
endif()
