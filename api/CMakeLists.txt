tessar_add_library(. USES options/raster options/sar)
target_include_directories(tessar_api PUBLIC include)

# The library that users link. Only its headers' own names are exported.
add_library(tessar SHARED $<TARGET_OBJECTS:tessar_api>)
add_library(Tessar::tessar ALIAS tessar)
target_include_directories(tessar PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tessar PUBLIC cxx_std_20)
target_link_libraries(tessar PRIVATE tessar_options_raster tessar_options_sar)
target_link_options(tessar PRIVATE ${no_undefined_symbols} LINKER:--exclude-libs,ALL)
set_target_properties(tessar PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(programs tessar)
