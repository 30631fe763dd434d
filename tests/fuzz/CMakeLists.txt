# Every preset has this target, so that lint knows its flags. Only `asan` can link it.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources} ../unit/node/images/archives.cc)
target_include_directories(fuzz PRIVATE ../unit)
target_compile_options(fuzz PRIVATE -O0)
target_precompile_headers(fuzz REUSE_FROM test_support)
target_link_libraries(fuzz PRIVATE sandbar_cli test_support)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
