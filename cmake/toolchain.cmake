set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Templates are then optimised once for many sources.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

set(SANDBAR_SANITIZERS "" CACHE STRING "What -fsanitize is given. The agent is then not static")
if(SANDBAR_SANITIZERS)
  add_compile_options(-fsanitize=${SANDBAR_SANITIZERS} -fno-sanitize-recover=all -g1
                      -fdebug-compilation-dir=. -D_GLIBCXX_ASSERTIONS -DSANDBAR_SANITIZED)
  add_link_options(-fsanitize=${SANDBAR_SANITIZERS})
endif()
if(SANDBAR_SANITIZERS MATCHES address)
  # A check at each access would add a third to the time, and vptr's misfires with no descriptors left.
  add_compile_options(-fno-sanitize=alignment,null,vptr)
  # What libFuzzer steers by, so that one build serves it and the tests.
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections -Wl,-z,relro -Wl,-z,now)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Without the second flag ccache misses whenever a precompiled header is made again.
  add_compile_options(-Werror "SHELL:-Xclang -fno-pch-timestamp")
  # CMake would also pass the header's absolute path, which keeps clones from sharing ccache.
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

# Libraries that the agent uses are linked statically everywhere.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_library(STATIC_CRYPTO libcrypto.a REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
