pkg_check_modules(NODE_LIBRARIES REQUIRED IMPORTED_TARGET libarchive libmnl libnftables libseccomp libxxhash)
sandbar_library(node sandbar_store sandbar_plan PkgConfig::NODE_LIBRARIES)

# The launcher is forked for each pod and container, and a fork pays for each library that is
# mapped. So it gets the few that it calls, and `sandbar` carries it inside itself.
pkg_check_modules(LAUNCHER_LIBRARIES REQUIRED IMPORTED_TARGET libmnl libseccomp)
add_executable(launcher launcher/main.cc)
target_precompile_headers(launcher REUSE_FROM sandbar_pch)
set_target_properties(launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)
if(SANDBAR_SANITIZERS)
  target_link_libraries(launcher PRIVATE sandbar_node)
else()
  # As bare files, without the libraries that only their discarded code needs.
  set(archives sandbar_node sandbar_store sandbar_plan sandbar_objects sandbar_net sandbar_base)
  add_dependencies(launcher ${archives})
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
  target_link_libraries(launcher PRIVATE ${archives} Boost::json PkgConfig::LAUNCHER_LIBRARIES)
  target_link_options(launcher PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed -s)
endif()

set(program ${CMAKE_CURRENT_BINARY_DIR}/programs/launcher)
configure_file(launcher/program.cc.in launcher_program.cc @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/launcher_program.cc
                            PROPERTIES OBJECT_DEPENDS ${program} SKIP_UNITY_BUILD_INCLUSION ON)
add_library(sandbar_launcher OBJECT ${CMAKE_CURRENT_BINARY_DIR}/launcher_program.cc)
add_dependencies(sandbar_launcher launcher)
