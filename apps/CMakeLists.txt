tessar_add_library(common USES cluster options/common PRIVATE CLI11::CLI11)
target_compile_options(tessar_apps_common PRIVATE -O1)

add_executable(sar-cs-image sar_cs_image/sar_cs_image.cpp)
target_link_libraries(sar-cs-image PRIVATE tessar_apps_common tessar_options_sar)

# raster-calc only loads one of two modules, so that a query does not wait for GDAL to load.
add_executable(raster-calc raster_calc/raster_calc_main.cpp)
target_link_libraries(raster-calc PRIVATE tessar_apps_raster_calc)

tessar_add_library(raster_calc
  EXCLUDE gdal_calc_form.cpp query_module.cpp raster_calc.cpp raster_calc_main.cpp
  USES apps/common options/raster)
tessar_add_module(query SOURCES raster_calc/query_module.cpp PRIVATE tessar_apps_raster_calc)
tessar_add_module(calc SOURCES raster_calc/gdal_calc_form.cpp raster_calc/raster_calc.cpp
  PRIVATE tessar_apps_raster_calc)
target_link_options(tessar_calc_module PRIVATE LINKER:--undefined=tessar_vector_tools_1)
add_dependencies(raster-calc tessar_calc_module tessar_query_module)
