// Declares the GDAL functions that a query may need. Loading GDAL takes several times as long as a
// small query, so they are in the calculator's module, which is loaded on demand.
#pragma once

#include "io/gdal/features.hpp"
#include "io/gdal/table_writer.hpp"
#include "raster/catalogue/match_table.hpp"

namespace tessar::catalogue {

/// The table of functions that `tessar_vector_tools_1` returns.
struct VectorTools {
  decltype(&geo::match_files) match_files;
  decltype(&geo::read_polygons) read_polygons;
  decltype(&geo::choose_table_format) choose_format;
  void (*write)(const MatchTable& table, const std::filesystem::path& path,
                const geo::OutputFormat& format, Progress& progress);
};

}  // namespace tessar::catalogue

extern "C" const tessar::catalogue::VectorTools* tessar_vector_tools_1();
