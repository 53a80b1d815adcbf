tessar_add_library(expr USES compute)
set_source_files_properties(expr/range.cpp PROPERTIES COMPILE_OPTIONS "${cell_op_flags}")
tessar_add_library(engine USES raster/expr runtime)

tessar_add_library(zonal USES raster/engine)
tessar_add_library(hydrology USES raster/engine)
target_compile_options(tessar_raster_hydrology PRIVATE ${cell_op_flags})
tessar_add_library(distance USES io/gdal raster/engine)
target_compile_options(tessar_raster_distance PRIVATE ${cell_op_flags})
tessar_add_library(tide USES raster/engine)

tessar_add_library(blocks USES io/gdal raster/engine PRIVATE PkgConfig::xxhash)
# It uses only io/gdal's headers, so that a query runs without loading GDAL.
tessar_add_library(catalogue USES io/gdal runtime PRIVATE PkgConfig::geos PkgConfig::sqlite)
tessar_add_library(commands
  USES io/arrays io/stac raster/blocks raster/catalogue raster/distance raster/hydrology
       raster/tide raster/zonal)

tessar_add_library(view USES raster/commands PRIVATE httplib::httplib)
# The page is embedded in the program, so that serving it opens no file.
file(GLOB page_files CONFIGURE_DEPENDS view/page/*)
if(LEAFLET_DIR)
  list(APPEND page_files ${LEAFLET_DIR}/leaflet.js ${LEAFLET_DIR}/leaflet.css)
endif()
set(entries "")
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "    PageFile{\"${name}\", R\"page(${text})page\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(view/page_files.hpp.in ${PROJECT_BINARY_DIR}/generated/page_files.hpp @ONLY)
target_include_directories(tessar_raster_view SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
