include(GoogleTest)

add_executable(attn-unit-tests
  BalanceTest.cpp
  GroupsTest.cpp
  Harness.cpp
  IndexSetTest.cpp
  MaskTest.cpp
  MeshTest.cpp
  NeededKeysTest.cpp
  Pairs.cpp
  PositionsTest.cpp)
attn_use_mlir(attn-unit-tests)
target_include_directories(attn-unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(attn-unit-tests PRIVATE AttnTransforms GTest::gtest_main)
gtest_discover_tests(attn-unit-tests
  TEST_PREFIX unit. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
