# Every target reuses one precompiled header, so all are compiled with the same definitions.
include_directories(${PROJECT_SOURCE_DIR}/src)
add_compile_definitions(BOOST_CONTAINER_NO_LIB BOOST_JSON_NO_LIB BOOST_JSON_STATIC_LINK=1
                        BOOST_URL_NO_LIB BOOST_URL_STATIC_LINK=1)

file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
add_library(sandbar_pch OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
set(SANDBAR_COMMON_HEADERS
    <algorithm> <chrono> <coroutine> <filesystem> <functional> <map> <memory> <optional> <span>
    <string> <unordered_map> <vector> <boost/json/value.hpp> <boost/system/result.hpp> <fmt/core.h>)
target_precompile_headers(sandbar_pch PRIVATE ${SANDBAR_COMMON_HEADERS})

# sandbar_library(NAME [LIBRARY...]) makes sandbar_NAME of each .cc below this folder but main.cc.
function(sandbar_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(sandbar_${name} STATIC ${sources} ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(sandbar_${name} PUBLIC ${ARGN})
  target_precompile_headers(sandbar_${name} REUSE_FROM sandbar_pch)
endfunction()
