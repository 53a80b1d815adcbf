# Each directory is one unity batch.
add_executable(tessar-tests)
foreach(directory backends catalogue cpu emulator expr raster runtime sar support)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  target_sources(tessar-tests PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${directory})
  if(TESSAR_PLAIN_THREADS AND directory STREQUAL emulator)
    # The thread sanitizer does not support fibers.
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
  endif()
endforeach()
set_target_properties(tessar-tests PROPERTIES UNITY_BUILD_MODE GROUP)
target_include_directories(tessar-tests PRIVATE .)
target_link_libraries(tessar-tests PRIVATE
  tessar_cluster tessar_cuda tessar_options_raster tessar_sar tessar_simulated_cluster
  Boost::context GTest::gtest_main)
target_compile_definitions(tessar-tests PRIVATE TESSAR_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
if(TESSAR_CUDA)
  target_link_libraries(tessar-tests PRIVATE tessar_nvrtc)
  target_compile_definitions(tessar-tests PRIVATE TESSAR_HAS_NVRTC)
  set_target_properties(tessar-tests PROPERTIES INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()
# Tests and emulated kernels gain nothing from more optimization, which compiles slowly.
target_compile_options(tessar-tests PRIVATE -O1 -fno-strict-aliasing)

add_executable(tessar-api-tests api/api_test.cpp)
target_link_libraries(tessar-api-tests PRIVATE Tessar::tessar GTest::gtest_main)
set_target_properties(tessar-api-tests PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
add_dependencies(tessar-tests commands)
add_dependencies(tessar-api-tests commands)

# A test builds it against an installed Tessar; here it is for the linters.
add_library(tessar_example OBJECT ${PROJECT_SOURCE_DIR}/examples/ndvi/ndvi.cpp)
target_link_libraries(tessar_example PRIVATE Tessar::tessar)

if(TESSAR_FUZZ)
  add_executable(tessar-fuzz fuzz/parsers.cpp)
  target_link_options(tessar-fuzz PRIVATE -fsanitize=fuzzer)
  foreach(library io_arrays io_stac io_tables raster_blocks raster_catalogue raster_expr raster_view sar)
    target_compile_options(tessar_${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
else()
  add_library(tessar-fuzz OBJECT fuzz/parsers.cpp)
endif()
target_link_libraries(tessar-fuzz PRIVATE tessar_raster_view tessar_sar)

include(GoogleTest)
gtest_discover_tests(tessar-api-tests DISCOVERY_MODE PRE_TEST)
gtest_discover_tests(tessar-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
