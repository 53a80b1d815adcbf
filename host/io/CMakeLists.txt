tessar_add_library(files USES core PRIVATE PkgConfig::xxhash)
tessar_add_library(tables USES io/files)
tessar_add_library(hdf5 HEADERS_ONLY USES core)
tessar_add_library(arrays USES io/hdf5 io/tables
  PRIVATE HDF5::HDF5 matio::matio PkgConfig::zip ZLIB::ZLIB)
tessar_add_library(netcdf USES io/files io/hdf5 PRIVATE HDF5::HDF5 PkgConfig::highway PkgConfig::isal)
tessar_add_library(cf USES core)
tessar_add_library(stac USES io/files PRIVATE nlohmann_json::nlohmann_json)

tessar_add_library(gdal USES io/cf io/netcdf io/tables
  PRIVATE GDAL::GDAL PkgConfig::isal PkgConfig::tiff PkgConfig::zstd)
tessar_add_module(gdal SOURCES gdal/module/gdal_module.cpp gdal/module/map_module.cpp
  PRIVATE tessar_io_arrays tessar_io_gdal GDAL::GDAL)

tessar_add_library(plot USES core)
file(GLOB sources CONFIGURE_DEPENDS plot/module/*.cpp)
tessar_add_module(plot SOURCES ${sources} PRIVATE tessar_io_files tessar_io_plot PkgConfig::cairo)
