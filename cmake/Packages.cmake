# `cpack` in the build folder makes a Debian package of each component. dpkg-shlibdeps finds what each depends on, so
# only weir-cuda needs NVIDIA's libraries.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The weir authors" CACHE STRING "The maintainer that the Debian packages name")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

function(weir_package name description)
  string(TOUPPER ${name} component)
  set(CPACK_DEBIAN_${component}_PACKAGE_NAME ${name} PARENT_SCOPE)
  set(CPACK_DEBIAN_${component}_DESCRIPTION ${description} PARENT_SCOPE)
  if(NOT name STREQUAL "weir")
    set(CPACK_DEBIAN_${component}_PACKAGE_DEPENDS "weir (= ${PROJECT_VERSION})" PARENT_SCOPE)
  endif()
endfunction()

weir_package(weir "The library, its headers, its manual and the weir command.")
weir_package(weir-examples "The example programs.")
weir_package(weir-cuda "The plug-in that runs jobs on NVIDIA GPUs.")

include(CPack)
