cmake_minimum_required(VERSION 3.25)
project(Sandbar VERSION 0.1.0 LANGUAGES CXX)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

# Each folder may use only those before it.
foreach(folder base net objects store plan controllers manager gateway node agent executor mounter
               cli)
  add_subdirectory(src/${folder})
endforeach()

include(cmake/install.cmake)

enable_testing()
add_subdirectory(tests/unit)
add_subdirectory(tests/fuzz)
add_subdirectory(bench)
