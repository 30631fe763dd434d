# Targets share precompiled headers, so all are compiled with the same definitions.
include_directories(${PROJECT_SOURCE_DIR}/src)
add_compile_definitions(BOOST_CONTAINER_NO_LIB BOOST_JSON_NO_LIB BOOST_JSON_STATIC_LINK=1
                        BOOST_URL_NO_LIB BOOST_URL_STATIC_LINK=1)

file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
function(sandbar_precompile name)
  add_library(${name} OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
  target_precompile_headers(${name} PRIVATE ${ARGN})
endfunction()

set(SANDBAR_COMMON_HEADERS
    <algorithm> <array> <chrono> <deque> <filesystem> <functional> <list> <map> <set>
    <unordered_map> <unordered_set> <base/async.h> <base/executor.h> <base/json.h> <base/log.h>
    <base/text.h>)
set(SANDBAR_ENGINE_HEADERS ${SANDBAR_COMMON_HEADERS} <controllers/context.h> <net/http_server.h>)
sandbar_precompile(sandbar_pch ${SANDBAR_COMMON_HEADERS})
sandbar_precompile(sandbar_engine_pch ${SANDBAR_ENGINE_HEADERS})

# sandbar_library(NAME [LIBRARY...]) makes sandbar_NAME of each .cc below this folder but main.cc.
function(sandbar_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(sandbar_${name} STATIC ${sources} ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(sandbar_${name} PUBLIC ${ARGN})
  if(name MATCHES "^(controllers|manager|gateway|cli)$")
    target_precompile_headers(sandbar_${name} REUSE_FROM sandbar_engine_pch)
  else()
    target_precompile_headers(sandbar_${name} REUSE_FROM sandbar_pch)
  endif()
endfunction()
