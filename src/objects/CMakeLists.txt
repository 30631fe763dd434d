find_package(yaml-cpp CONFIG REQUIRED)
sandbar_library(objects sandbar_base OpenSSL::Crypto yaml-cpp)

file(READ kinds.yaml KINDS_YAML)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kinds.yaml)
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/kinds.yaml.inc
     CONTENT "R\"yaml(@KINDS_YAML@)yaml\"\n" @ONLY)
target_include_directories(sandbar_objects PRIVATE ${CMAKE_BINARY_DIR}/generated)
