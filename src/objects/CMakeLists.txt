# kubectl's YAML parser is a port of libyaml.
find_library(LIBYAML yaml REQUIRED)
# base/metrics.cc needs prometheus-cpp, which is named here so that the static agent goes without.
find_library(PROMETHEUS prometheus-cpp-core REQUIRED)
sandbar_library(objects sandbar_base OpenSSL::Crypto ${LIBYAML} ${PROMETHEUS})

foreach(family common core kruise opensandbox agentsandbox)
  file(READ kinds/${family}.yaml text)
  string(APPEND KINDS_YAML "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kinds/${family}.yaml)
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/kinds.yaml.inc
     CONTENT "R\"yaml(@KINDS_YAML@)yaml\"\n" @ONLY)
target_include_directories(sandbar_objects PRIVATE ${CMAKE_BINARY_DIR}/generated)
