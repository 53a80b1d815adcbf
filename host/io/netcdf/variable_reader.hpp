// Reads the stored bytes of a NetCDF variable from many threads at once. GDAL reads and decodes
// NetCDF one block at a time under a global lock.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar::io {

/// Reads a variable as layers. The last two dimensions are rows and columns, and all others are
/// flattened into the layer index.
class NetcdfVariableReader {
 public:
  /// The destination of one layer's cells in a window.
  struct LayerBuffer {
    Index layer = 0;
    std::byte* first_row = nullptr;
    Index row_stride = 0;  ///< In bytes. A negative stride flips the rows.
  };

  /// Called with each contiguous run of cells after it has been copied to its destination.
  using RowCallback = std::function<void(std::span<std::byte>)>;

  NetcdfVariableReader() = default;
  NetcdfVariableReader(const NetcdfVariableReader&) = delete;
  NetcdfVariableReader& operator=(const NetcdfVariableReader&) = delete;
  virtual ~NetcdfVariableReader() = default;

  Index layer_count = 0;
  Shape shape;
  Shape chunk_shape;  ///< The unit of decoding: reading part of a chunk costs as much as all of it.
  int cell_bytes = 0;
  bool is_big_endian = false;

  /// Copies `window` of each target's layer. Returns false if a chunk is damaged or was never
  /// written. Thread-safe.
  virtual bool read_window(const Window& window, std::span<const LayerBuffer> targets,
                           const RowCallback& on_row) = 0;

  /// Enables a scratch file in `directory`, into which chunks that are too large to cache for all
  /// layers are decoded once. Must not be called concurrently with `read_window`.
  virtual void set_scratch_directory(const std::filesystem::path& /*directory*/) {}

  /// Sets `shape`, `chunk_shape` and `layer_count`. Returns false for fewer than two dimensions.
  bool set_dimensions(std::span<const Index> dimensions);

 protected:
  /// Returns the address of cell (`row`, `column`) in `target`, which holds `window`.
  [[nodiscard]] std::byte* get_cell_address(const LayerBuffer& target, const Window& window,
                                            Index row, Index column) const {
    return target.first_row + (row - window.row) * target.row_stride +
           (column - window.column) * cell_bytes;
  }

  /// Copies the cells of `window` from a file that holds `extent` in row-major order at byte
  /// offset `start`. Returns false if the read is incomplete.
  [[nodiscard]] bool read_rows(int descriptor, Index start, const Window& extent,
                               const Window& window, const LayerBuffer& target,
                               const RowCallback& on_row) const;
};

/// Opens `variable`. Returns null unless the file is local, and the variable is uncompressed or
/// deflated.
std::unique_ptr<NetcdfVariableReader> open_netcdf_variable(const std::filesystem::path& path,
                                                           const std::string& variable);

/// Returns the size in bytes that the header of the classic NetCDF `file` requires, or nothing if
/// the header is invalid or incomplete.
std::optional<Index> compute_classic_file_size(std::istream& file);

/// Stops HDF5 from printing errors on the calling thread. The setting is per thread.
void disable_hdf5_messages();

/// The position in its file of a variable that is stored as uncompressed, contiguous layers.
struct ContiguousLayout {
  std::vector<Index> dimensions;
  int cell_bytes = 0;
  bool big_endian = false;
  std::vector<Index> offsets;  ///< The byte offsets of equally long runs of contiguous layers.
};

/// Open a variable with a known `layout`, in a classic NetCDF file, or in a NetCDF-4 (HDF5) file.
/// Each returns null if it cannot read the variable.
std::unique_ptr<NetcdfVariableReader> open_contiguous_variable(const std::filesystem::path& path,
                                                               const ContiguousLayout& layout);
std::unique_ptr<NetcdfVariableReader> open_classic_variable(const std::filesystem::path& path,
                                                            const std::string& variable);
std::unique_ptr<NetcdfVariableReader> open_hdf5_variable(const std::filesystem::path& path,
                                                         const std::string& variable);

}  // namespace tessar::io
