sandbar_library(manager sandbar_controllers)

# The files that embedded_file() gives. tools/setup-xterm unpacks xterm.js.
set(XTERM_DIR ${PROJECT_SOURCE_DIR}/build/xterm CACHE PATH "Holds xterm.js, xterm-addon-fit.js and xterm.css")
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ui/*.html ${PROJECT_SOURCE_DIR}/ui/*.js
     ${PROJECT_SOURCE_DIR}/ui/*.css ${PROJECT_SOURCE_DIR}/ui/*.svg)
file(GLOB xterm CONFIGURE_DEPENDS ${XTERM_DIR}/xterm*.js ${XTERM_DIR}/xterm.css)
if(NOT xterm)
  message(WARNING "${XTERM_DIR} has no xterm.js, so the dashboard will have no terminal")
endif()
foreach(path ${CMAKE_CURRENT_SOURCE_DIR}/openapi.yaml ${pages} ${xterm})
  file(READ ${path} text)
  cmake_path(GET path FILENAME name)
  string(APPEND EMBEDDED_FILES "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/embedded_files.inc
     CONTENT "@EMBEDDED_FILES@" @ONLY)
target_include_directories(sandbar_manager PRIVATE ${CMAKE_BINARY_DIR}/generated)
# So that an edit of a page costs a second.
set_source_files_properties(embedded_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
