include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS fovea EXPORT fovea INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${FOVEA_PROGRAMS})
install(DIRECTORY ${FOVEA_FOLDERS} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fovea FILES_MATCHING PATTERN *.h)
install(FILES fovea.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/fovea)
install(DIRECTORY recipes DESTINATION ${CMAKE_INSTALL_DATADIR}/fovea OPTIONAL)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md LICENSE CHANGELOG.md TYPE DOC OPTIONAL)

# The library is static, so its users link whatever it links. A row is: the namespace of an imported target, what finds
# it, and its Debian package.
set(known_dependencies
    "fmt|fmt|libfmt-dev"
    "Threads|Threads|libc6-dev"
    "CURL|CURL|libcurl4-openssl-dev"
    "MPI|MPI COMPONENTS CXX|libopenmpi-dev"
    "protobuf|Protobuf|libprotobuf-dev")
get_target_property(linked fovea INTERFACE_LINK_LIBRARIES)
list(FILTER linked EXCLUDE REGEX "BUILD_INTERFACE")
get_target_property(packages fovea FOVEA_PACKAGES)
set(find_dependencies "")
foreach(row IN LISTS known_dependencies)
  string(REGEX MATCH "(.*)\\|(.*)\\|(.*)" row "${row}")
  set(namespace ${CMAKE_MATCH_1})
  set(find ${CMAKE_MATCH_2})
  set(package ${CMAKE_MATCH_3})
  if(linked MATCHES "${namespace}::")
    string(APPEND find_dependencies "find_dependency(${find})\n")
    list(APPEND packages ${package})
  endif()
endforeach()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fovea)
configure_file(cmake/fovea-config.cmake.in fovea-config.cmake @ONLY)
write_basic_package_version_file(fovea-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT fovea NAMESPACE fovea:: FILE fovea-targets.cmake DESTINATION ${config_folder})
install(FILES ${PROJECT_BINARY_DIR}/fovea-config.cmake ${PROJECT_BINARY_DIR}/fovea-config-version.cmake
        DESTINATION ${config_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Fovea project")
set(CPACK_PACKAGE_DESCRIPTION "The library, and programs that train, score and run PASNet and PAANet.\nBuilt for -march=${FOVEA_ARCH}.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)  # Only linking against the library needs them.
include(CPack)
