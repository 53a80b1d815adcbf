// Copies the cells of one CF variable from a cell store into its array. Internal to io/gdal.
#pragma once

#include <vector>

#include "core/progress.hpp"
#include "io/cf/output_plan.hpp"
#include "io/gdal/cf_cell_store.hpp"
#include "io/gdal/cf_container.hpp"

namespace tessar::geo {

/// Writes a variable in hyperslabs of a few megabytes: many small layers, or part of a large one.
class CfArrayCopier {
 public:
  /// The cells, of the format `plan.variable.format`, are converted to `stored_format`. With
  /// `is_chunked`, each hyperslab consists of complete chunks. `plan` must outlive the copier.
  CfArrayCopier(const cf::OutputPlan& plan, CellFormat stored_format, bool is_chunked);

  /// Returns the length of a chunk along each dimension.
  [[nodiscard]] const std::vector<Index>& get_chunk_shape() const { return chunk_shape_; }

  /// Writes all cells, and reports `progress_fraction` in all. Throws an IoError on failure.
  void copy_cells(CellStore& store, GDALMDArray& array, Progress& progress,
                  double progress_fraction);

 private:
  /// Writes the stored rows `strip` of `layers`, which are sorted indices into the plan's bands.
  void write_slab(CellStore& store, GDALMDArray& array, const Window& strip,
                  std::span<const std::size_t> layers);

  /// Returns the first `cell_count` cells of `cells_` in the stored format.
  const std::byte* convert_cells(Index cell_count);

  const cf::OutputPlan& plan_;
  CellFormat stored_format_;
  Index strip_rows_ = 1;
  Index slab_layer_count_ = 1;
  std::vector<Index> chunk_shape_;
  std::vector<std::byte> cells_;
  std::vector<std::byte> converted_cells_;
};

}  // namespace tessar::geo
