sandbar_library(net sandbar_base)
# It sets a macro for Beast.
set_source_files_properties(http_parser.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# A library of its own, so that the static agent links no libssl.
set(tls_sources ${CMAKE_CURRENT_SOURCE_DIR}/tls.cc ${CMAKE_CURRENT_SOURCE_DIR}/tls_stream.cc)
get_target_property(sources sandbar_net SOURCES)
list(REMOVE_ITEM sources ${tls_sources})
set_target_properties(sandbar_net PROPERTIES SOURCES "${sources}")
add_library(sandbar_tls STATIC ${tls_sources})
target_link_libraries(sandbar_tls PUBLIC sandbar_net OpenSSL::SSL)
target_precompile_headers(sandbar_tls REUSE_FROM sandbar_pch)
