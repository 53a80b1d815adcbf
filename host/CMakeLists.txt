# The libraries that both products share, from the bottom layer to the top.
tessar_add_library(core RECURSE USES kernels
  PUBLIC cereal::cereal fmt::fmt TBB::tbb PRIVATE PkgConfig::xxhash ${CMAKE_DL_LIBS})
# These are all that the raster-calc launcher links, which must start quickly.
set_source_files_properties(core/error.cpp core/shared_library.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(core/regrid/cell_mapper.cpp PROPERTIES COMPILE_OPTIONS "${cell_op_flags}")
tessar_add_library(compute USES core)
add_subdirectory(cpu)
add_subdirectory(io)

tessar_add_library(runtime USES cpu io/files io/plot PUBLIC nlohmann_json::nlohmann_json)
target_compile_definitions(tessar_runtime PUBLIC TESSAR_VERSION="${PROJECT_VERSION}")

tessar_add_library(cluster EXCLUDE bind_module.cpp mpi_module.cpp USES runtime io/tables)
if(mpi_FOUND)
  # Open MPI's own programs load this module, and have no sanitizer's runtime.
  tessar_add_module(bind SOURCES cluster/bind_module.cpp)
  target_include_directories(tessar_bind_module PRIVATE ${PROJECT_BINARY_DIR}/include/tessar_cluster)
  target_compile_options(tessar_bind_module PRIVATE -fno-sanitize=all)
  target_link_options(tessar_bind_module PRIVATE -fno-sanitize=all)
  tessar_add_module(mpi SOURCES cluster/mpi_module.cpp PRIVATE tessar_cluster PkgConfig::mpi)
  target_compile_definitions(tessar_mpi_module PRIVATE OMPI_SKIP_MPICXX)
endif()

# The two products.
tessar_add_library(sar RECURSE USES runtime io/arrays PRIVATE PkgConfig::pugixml)
# Complex products then skip the check for a NaN that stands for an infinity.
target_compile_options(tessar_sar PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)
add_subdirectory(raster)

# The option table is in parts, so that a program links only the commands that it has.
tessar_add_library(options/common USES runtime)
tessar_add_library(options/sar USES options/common sar)
tessar_add_library(options/catalogue USES options/common raster/catalogue)
tessar_add_library(options/raster USES options/catalogue raster/view)
# Parsing options takes too little time to repay a slower compilation.
foreach(part catalogue common raster sar)
  target_compile_options(tessar_options_${part} PRIVATE -O1)
endforeach()
