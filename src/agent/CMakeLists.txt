find_library(STATIC_ZLIB libz.a REQUIRED)
sandbar_library(agent sandbar_net ${STATIC_ZLIB})

add_executable(sandbar-agent main.cc)
target_link_libraries(sandbar-agent PRIVATE sandbar_agent ${STATIC_CRYPTO})
target_precompile_headers(sandbar-agent REUSE_FROM sandbar_pch)
if(NOT SANDBAR_SANITIZERS)
  # Not position-independent: with nothing to relocate, all agents share all but a few pages.
  target_link_options(sandbar-agent PRIVATE -static -s)
endif()
