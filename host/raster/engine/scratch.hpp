// Intermediate rasters that one pass writes and later passes read.
#pragma once

#include <filesystem>
#include <memory>

#include "core/raster.hpp"
#include "io/files/scratch_file.hpp"

namespace tessar::raster {

/// The memory that a job's intermediates may still use, and the directory to which they spill.
struct SpillBudget {
  double free_bytes = 0;
  std::filesystem::path directory;
};

/// A raster of one band, in memory if the budget allows and otherwise in a scratch file. Threads
/// may read and write different cells concurrently.
// NOLINTNEXTLINE(misc-multiple-inheritance): one pass writes it and later passes read it
class ScratchRaster final : public Source, public Sink {
 public:
  /// The side length of the storage tiles, which are the cheapest windows to access.
  static constexpr Index tile_side = 256;

  ScratchRaster(Shape shape, CellFormat format, std::shared_ptr<SpillBudget> budget);
  ~ScratchRaster() override;

  void read_window(const Window& window, std::span<const BandCells> requested) override;
  void map_window(const Window& window, BandBuffers planes, PartialResult& /*result*/) override {
    write_cells(window, planes[0]);
  }
  [[nodiscard]] bool requires_order() const override { return false; }

  /// Returns the cells of `window`. Those outside the raster are NaN, or 0 for integers.
  [[nodiscard]] std::string read_cells(const Window& window);
  /// Stores `cells`, which are contiguous and row-major, in `window`.
  void write_cells(const Window& window, const void* cells);

  [[nodiscard]] CellType get_cell_type() const { return bands[0].format.type; }

 private:
  /// Calls `visit(tile, byte_offset, intersection)` for each tile that intersects `window`.
  template <class Visit>
  void for_each_tile(const Window& window, const Visit& visit) const;

  std::shared_ptr<SpillBudget> budget_;
  int cell_bytes_;
  double charged_bytes_ = 0;
  AlignedBuffer memory_;
  std::optional<io::ScratchFile> file_;
};

/// Returns a source of one band whose cells `compute` produces on each read.
std::shared_ptr<Source> make_computed_layer(Shape shape, CellFormat format,
                                            std::function<void(const Window&, std::byte*)> compute);

/// Calls `visitor` with a zero of type float if `type` is f32, and of type double otherwise.
template <class Visitor>
auto visit_floating_type(CellType type, const Visitor& visitor) {
  return type == CellType::f32 ? visitor(0.0F) : visitor(0.0);
}

}  // namespace tessar::raster
