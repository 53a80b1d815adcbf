// The work for one window of a pass: a sequence of programs, filters and series operations that
// read and write planes. A plane is a buffer for one layer's cells of the window and its halo.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/filter.hpp"
#include "compute/program.hpp"
#include "compute/series_operation.hpp"
#include "core/grid.hpp"

namespace tessar {

/// Maps a window of the output to the region that a plane holds for it.
struct PlaneGeometry {
  Shape halo;
  Shape scale{1, 1};   ///< The plane's cells per output cell.
  Shape raster_shape;  ///< In the plane's cells.

  /// Returns the plane's cells for the output `window`: scaled, and extended by the halo.
  [[nodiscard]] Window get_region(const Window& window) const {
    return {window.row * scale.rows - halo.rows,
            window.column * scale.columns - halo.columns,
            {window.shape.rows * scale.rows + 2 * halo.rows,
             window.shape.columns * scale.columns + 2 * halo.columns}};
  }

  /// Returns whether part of the region for `window` is outside the raster.
  [[nodiscard]] bool has_overhang(const Window& window) const {
    return halo != Shape{} &&
           get_region(window).intersect_with({0, 0, raster_shape}) != get_region(window);
  }

  bool operator==(const PlaneGeometry&) const = default;
};

/// A buffer that holds one region with no padding between rows.
struct Plane {
  CellFormat format;
  PlaneGeometry geometry;

  /// Sets the `cells` of `window`'s region that are outside the raster to NaN, or 0 for integers.
  void clear_overhang(const Window& window, std::byte* cells) const;
};

/// A stage's input: each cell reads the cell of `plane` that is `offset` away.
struct ShiftedPlane {
  int plane = 0;
  Offset offset;
};

/// One step of a plan: it runs `filter`, with one input and one output, or `series`, with one input
/// per time step, or else `program`. Only the last stage of a plan counts cell exceptions.
struct PlanStage {
  Program program;
  std::optional<Filter> filter;
  std::vector<ShiftedPlane> inputs;
  std::vector<int> outputs;  ///< Indices of planes that share one geometry.
  std::optional<SeriesOperation> series;

  [[nodiscard]] bool is_program() const { return !filter && !series; }
};

/// The stages that compute one window of the output, and the planes between them.
struct Plan {
  std::vector<Plane> planes;  ///< The inputs, the intermediates, then the outputs.
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  std::vector<PlanStage> stages;
  /// An operation on constants overflowed when it was folded, so it raises no flag at run time.
  bool has_folded_overflow = false;

  [[nodiscard]] std::span<const Plane> get_inputs() const {
    return std::span(planes).first(input_count);
  }
  [[nodiscard]] std::span<const Plane> get_outputs() const {
    return std::span(planes).last(output_count);
  }
  /// Returns the geometry of the output planes of `stage`.
  [[nodiscard]] const PlaneGeometry& get_geometry(const PlanStage& stage) const {
    return planes[stage.outputs[0]].geometry;
  }

  /// Returns whether each output cell depends only on the input cells at its position.
  [[nodiscard]] bool is_local() const;

  /// Returns the index, within the plane of `view`, of the cell that the stage's first cell reads.
  [[nodiscard]] Index compute_start_index(const ShiftedPlane& view, const PlanStage& stage,
                                          const Window& window) const;

  /// Returns the bytes of all inputs and outputs per output cell, excluding halos.
  [[nodiscard]] double get_bytes_per_cell() const;

  /// Returns the instruction count of all stages, where a filter or a series counts as one.
  [[nodiscard]] std::size_t count_instructions() const;
};

}  // namespace tessar
