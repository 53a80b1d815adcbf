tessar_add_library(. RECURSE USES compute PRIVATE PkgConfig::fftw PkgConfig::highway PkgConfig::sleef)
set_source_files_properties(
  raster/block_convolver.cpp raster/cell_loops.cpp raster/direct_convolver.cpp
  raster/distance_strips.cpp raster/interpolation.cpp raster/row_filters.cpp
  raster/order_statistics.cpp raster/series_loops.cpp
  PROPERTIES COMPILE_OPTIONS "${cell_op_flags}")
target_include_directories(tessar_cpu SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})

# This module has no code. It links OpenBLAS, so that packaging tools find that library.
file(CONFIGURE OUTPUT blas.c CONTENT "")
tessar_add_module(blas SOURCES ${CMAKE_CURRENT_BINARY_DIR}/blas.c
  PRIVATE -Wl,--no-as-needed PkgConfig::openblas)
