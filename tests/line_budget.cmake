# Fails if the library and the apps together have outgrown what can be read in a weekend.
#   cmake -DROOT=. -DFOLDERS=base,tensor,... -P line_budget.cmake
cmake_minimum_required(VERSION 3.25)
set(budget 32000)

string(REPLACE "," ";" folders ${FOLDERS})
list(TRANSFORM folders REPLACE ".+" "${ROOT}/\\0/*" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE files ${patterns})
list(FILTER files INCLUDE REGEX "\\.(h|cpp|cuh)$")
set(lines 0)
foreach(file IN LISTS files ITEMS ${ROOT}/fovea.h)
  file(READ ${file} text)
  string(REGEX MATCHALL "\n" ends "${text}")
  list(LENGTH ends count)
  math(EXPR lines "${lines} + ${count}")
endforeach()

if(lines GREATER budget)
  message(FATAL_ERROR "${lines} lines are over the budget of ${budget}. Delete or share code; do not squeeze it.")
endif()
message(STATUS "${lines} of ${budget} lines")
