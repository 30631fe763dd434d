find_package(GTest CONFIG REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

# Tests are compiled without optimisation, which halves their share of the build.
add_compile_options(-O0)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support} ${CMAKE_BINARY_DIR}/empty.cc)
target_link_libraries(test_support PUBLIC sandbar_base GTest::gtest GTest::gtest_main
                      ${RAPIDCHECK} OpenSSL::Crypto)
target_precompile_headers(test_support PRIVATE ${SANDBAR_ENGINE_HEADERS} <gtest/gtest.h>)

add_custom_target(unit_tests)
# One program for each folder of src/, named <folder>_test.
foreach(folder base net objects store plan controllers manager gateway node agent executor mounter
               cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/store/contract_test\\.cc$")
  if(NOT sources)
    continue()
  endif()
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE sandbar_${folder} test_support)
  target_precompile_headers(${folder}_test REUSE_FROM test_support)
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
  add_dependencies(unit_tests ${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1")
endforeach()
target_link_libraries(net_test PRIVATE sandbar_tls)

add_library(store_contract OBJECT store/contract_test.cc)
target_link_libraries(store_contract PRIVATE test_support)
target_precompile_headers(store_contract REUSE_FROM test_support)
target_link_libraries(store_test PRIVATE store_contract)

# It needs an API server, so the end-to-end tests run it.
file(GLOB sources CONFIGURE_DEPENDS kube_cluster/*.cc)
add_executable(kube_cluster_test ${sources})
target_link_libraries(kube_cluster_test PRIVATE store_contract sandbar_store test_support)
target_precompile_headers(kube_cluster_test REUSE_FROM test_support)
set_target_properties(kube_cluster_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)

file(GLOB sources CONFIGURE_DEPENDS simulation/*.cc)
add_executable(simulate ${sources})
target_link_libraries(simulate PRIVATE sandbar_cli test_support)
if(SANDBAR_SANITIZERS)
  target_precompile_headers(simulate REUSE_FROM test_support)
  add_test(NAME simulation COMMAND simulate 1 5)
else()
  add_test(NAME simulation COMMAND simulate 0 1000 60)
  target_compile_options(simulate PRIVATE -O1)  # It runs for long.
endif()
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
add_test(NAME bugs_can_be_planted COMMAND ${PROJECT_SOURCE_DIR}/tools/plant_bugs.py --check)
set_tests_properties(simulation PROPERTIES TIMEOUT 600)
