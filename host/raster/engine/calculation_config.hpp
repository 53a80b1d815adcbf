// The configuration of a calculation: its grid, its named inputs, and the indices of its sources.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/progress.hpp"
#include "raster/expr/compiler.hpp"

namespace tessar::raster {

/// One file or array of a named input.
struct BoundFile {
  std::shared_ptr<Source> source;  ///< Aligned to the calculation's grid; covers its area.
  std::string label;
  std::vector<std::optional<Date>> dates;  ///< One per band, or empty.
  std::optional<int> band;                 ///< The only band to use, counted from 1.
  /// Treat the bands as time steps even if the source does not declare it.
  bool bands_are_times = false;
};

/// An input name of the expression and the files that provide its layers.
struct Binding {
  std::string name;
  std::vector<BoundFile> files;
  bool stack = false;  ///< The input is a stack even if it has only one layer.
};

/// The grid, the area to evaluate on it, and the settings of the expression compiler.
struct CalculationConfig {
  Grid grid;
  Window area;
  /// The optional clip mask: one boolean band that is true at the cells to use.
  std::shared_ptr<Source> clip;
  /// Returns the cell area in square metres, as a constant or as a raster.
  std::function<std::variant<double, std::shared_ptr<Source>>()> cell_area;
  expr::Dialect dialect = expr::Dialect::native;
  bool hide_nodata = false;
  bool only_double = false;
  decltype(expr::Environment::read_kernel) read_kernel;
  /// Runs the passes that computed inputs depend on. It may be empty, and is idempotent.
  std::function<void(Progress&)> prepare_sources;
};

/// Assigns each source an index that is the same on every rank that has opened the same files.
class SourceList {
 public:
  /// Creates the empty list of a rank that cannot open the inputs.
  SourceList() = default;
  SourceList(const CalculationConfig& config, const std::vector<Binding>& bindings);

  /// Returns a hash of the grid, the area, and the labels and types of the sources.
  [[nodiscard]] std::uint64_t get_hash() const { return hash_; }

  /// Adds a source that exists only in this process. It gets a negative index.
  void add_local_source(std::shared_ptr<Source> source);

  /// Returns the index of `source`. If `source` is not in the list, returns the list's size, which
  /// denotes the cell-area raster.
  [[nodiscard]] int find_index(const Source* source) const;

  /// Returns the source with `index`, or null if that is a local source of another process.
  Source* get_source(int index);

 private:
  std::vector<std::shared_ptr<Source>> sources_;
  std::vector<std::shared_ptr<Source>> local_sources_;
  std::map<const Source*, int> indices_;
  decltype(CalculationConfig::cell_area) cell_area_;
  std::shared_ptr<Source> cell_area_source_;
  std::uint64_t hash_ = 0;
};

}  // namespace tessar::raster
