// The options of the commands that evaluate an expression: calculate, zonal, split and merge.
#pragma once

#include <array>

#include "io/gdal/inputs.hpp"
#include "io/gdal/target_grid.hpp"
#include "raster/catalogue/search.hpp"
#include "raster/expr/storage.hpp"
#include "raster/expr/syntax.hpp"
#include "runtime/common_options.hpp"

namespace tessar::calc {

/// Binds a name of the expression to files or to an array.
struct InputOptions {
  std::string name;
  std::vector<std::string> paths;  ///< Files, glob patterns, CSV lists and catalogues.
  std::vector<int> bands;  ///< From 1: one for all files, or one for each. Empty for all bands.
  geo::InputOverrides overrides;
  std::string resample;      ///< Overrides `CalcOptions::resample` unless it is empty.
  bool always_warp = false;  ///< Warp onto the reference grid even without `CalcOptions::like`.
  std::shared_ptr<Source> source;  ///< An array that replaces `paths`.
  bool is_stack = false;           ///< `source` is a stack, even if it has only one layer.
};

/// Names the file or block directory that one result is written to.
struct OutputOptions {
  std::string name;  ///< A variable of the script, or empty for its last expression.
  std::string path;  ///< A trailing slash requests a block directory.
};

/// Overrides the layer dates of a stack.
struct TimesOptions {
  std::string input;  ///< The input's name, or empty for all stacks.
  std::string dates;  ///< A file, a comma-separated list, START/STEP, or "none".
};

/// The shape of a block directory's blocks: square (`rect`), full-width (`rows`) or full-height.
enum class BlockShape : std::uint8_t { rect, rows, columns };

/// The block layout of an output directory. Without `shape` and `size`, the block size is that of
/// the first input that is a block directory. Sizes are in cells.
struct BlockLayoutOptions {
  std::optional<BlockShape> shape;
  std::optional<Index> size;
  std::optional<Index> halo;
};

/// Selects the command. `split` and `merge` take one input and no expression, and copy its cells,
/// bands and metadata unchanged.
enum class CalcMode : std::uint8_t { calculate, split, merge, zonal };

/// The additional options of `CalcMode::zonal`.
struct ZonalOptions {
  std::string zones;     ///< A vector or raster file.
  std::string id_field;  ///< The field that identifies each zone.
  std::vector<std::string> statistics{"count", "mean", "min", "max"};  ///< Also the column names.
  bool exact_coverage = false;  ///< Weight each cell by the fraction that the zone covers.
  std::string weights;          ///< A raster file or an expression.
};

/// How to combine grids that have the same cell size but different extents.
enum class ExtentMode : std::uint8_t { same, intersect, unite, ignore };

/// The options of all four modes. An empty string means that the option is not set.
struct CalcOptions {  // NOLINT(*.Padding): there is one instance per job
  CalcMode mode = CalcMode::calculate;
  std::vector<std::string> expressions;  ///< Each one adds its layers to the output's bands.
  std::string script_file;
  std::string constants_script;  ///< A script that runs first and defines named numbers.
  expr::Dialect dialect = expr::Dialect::native;
  bool force_float64 = false;  ///< Compute all floating-point operations in float64.
  bool hide_nodata = false;    ///< Treat the inputs' NoData values as ordinary values.

  std::vector<InputOptions> inputs;
  std::vector<TimesOptions> times;
  ExtentMode extent = ExtentMode::same;
  std::string like;  ///< The input, or else the file, whose grid the inputs are warped onto.
  geo::TargetGridOptions target_grid;  ///< Changes the grid of `like` or of the first input.
  std::string resample;  ///< A resampling method of gdalwarp. The default is "nearest".
  std::optional<Window> window;
  std::optional<std::array<double, 4>> projwin;  ///< Left, top, right, bottom, in the grid's CRS.
  std::string clip;                              ///< A file of polygons.
  catalogue::TimeRange time_range;               ///< Selects the scenes of catalogue inputs.
  bool forbid_file_names = false;                ///< Forbid file names in the expression.
  std::string processed_directory;  ///< For `merge`: a directory of files that replace the blocks.

  std::vector<OutputOptions> outputs;
  std::string format;                         ///< A GDAL driver, or "blocks".
  std::vector<std::string> creation_options;  ///< Each has the form KEY=VALUE.
  expr::StorageRequest storage;
  std::vector<std::string> units;  ///< Each has the form UNIT or NAME=UNIT.
  std::string colour_table;
  BlockLayoutOptions block_layout;
  ZonalOptions zonal;
  bool stats = false;
  bool explain = false;
  runtime::CommonOptions common;
};

}  // namespace tessar::calc
