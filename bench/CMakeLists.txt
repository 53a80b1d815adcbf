tessar_add_library(. EXCLUDE main.cpp simulated_cluster.cpp USES api PRIVATE tessar_simulated_cluster)

add_executable(block-copy peers/block_copy.cpp)
target_link_libraries(block-copy PRIVATE GDAL::GDAL)
set_target_properties(block-copy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(programs block-copy)

add_executable(tessar-bench main.cpp)
target_link_libraries(tessar-bench PRIVATE tessar_apps_common tessar_bench)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tessar)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/peers ${PROJECT_BINARY_DIR}/share/tessar/peers SYMBOLIC)

# The tests use it too.
add_library(tessar_simulated_cluster STATIC simulated_cluster.cpp)
target_include_directories(tessar_simulated_cluster PUBLIC ${PROJECT_BINARY_DIR}/include/tessar_bench)
target_link_libraries(tessar_simulated_cluster PUBLIC tessar_runtime)
