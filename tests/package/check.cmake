# Installs the build into a scratch prefix, then builds and runs a project against it.
set(or_fail COMMAND_ERROR_IS_FATAL ANY)
set(scratch ${BUILD}/tests/package)
file(REMOVE_RECURSE ${scratch})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/prefix OUTPUT_QUIET ${or_fail})
execute_process(COMMAND ${scratch}/prefix/bin/fovea-train --version ${or_fail})
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${scratch}/app -G ${GENERATOR}
                        -DCMAKE_PREFIX_PATH=${scratch}/prefix -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS}
                        ${or_fail})
execute_process(COMMAND ${CMAKE_COMMAND} --build ${scratch}/app ${or_fail})
execute_process(COMMAND ${scratch}/app/app ${or_fail})
file(REMOVE_RECURSE ${scratch})
