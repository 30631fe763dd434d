find_library(STATIC_PROTOBUF libprotobuf.a REQUIRED)
find_library(STATIC_NGHTTP2 libnghttp2.a REQUIRED)
sandbar_library(executor sandbar_agent ${STATIC_PROTOBUF} ${STATIC_NGHTTP2})

# The messages are built at run time from their descriptor, so no generated code is compiled.
find_program(PROTOC protoc REQUIRED)
set(descriptor ${CMAKE_CURRENT_BINARY_DIR}/cri.descriptor)
execute_process(COMMAND ${PROTOC} --descriptor_set_out=${descriptor} cri.proto
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cri.proto)
file(READ ${descriptor} hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" CRI_DESCRIPTOR ${hex})
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/cri.descriptor.inc
     CONTENT "\"@CRI_DESCRIPTOR@\"sv\n" @ONLY)
target_include_directories(sandbar_executor PRIVATE ${CMAKE_BINARY_DIR}/generated)

add_executable(sandbar-task-executor main.cc)
target_link_libraries(sandbar-task-executor PRIVATE sandbar_executor ${STATIC_CRYPTO})
target_precompile_headers(sandbar-task-executor REUSE_FROM sandbar_pch)
if(NOT SANDBAR_SANITIZERS)
  target_link_options(sandbar-task-executor PRIVATE -static -s)
endif()
