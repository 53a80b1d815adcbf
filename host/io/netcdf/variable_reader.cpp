// Reads variables that are stored contiguously, and selects the reader for a file.
#include "io/netcdf/variable_reader.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <numeric>

namespace tessar::io {
namespace {

/// Reads an uncompressed variable directly from the file offsets in its `ContiguousLayout`.
class ContiguousVariableReader final : public NetcdfVariableReader {
 public:
  ContiguousVariableReader(std::FILE* file, ContiguousLayout layout)
      : file_(file, std::fclose), layout_(std::move(layout)) {
    cell_bytes = layout_.cell_bytes;
    is_big_endian = layout_.big_endian;
  }

  bool read_window(const Window& window, std::span<const LayerBuffer> targets,
                   const RowCallback& on_row) override {
    const Index layers_per_run = layer_count / std::ssize(layout_.offsets);
    return std::ranges::all_of(targets, [&](const LayerBuffer& target) {
      const Index start = layout_.offsets[target.layer / layers_per_run] +
                          target.layer % layers_per_run * shape.count_cells() * cell_bytes;
      return read_rows(fileno(file_.get()), start, {0, 0, shape}, window, target, on_row);
    });
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  ContiguousLayout layout_;
};

}  // namespace

bool NetcdfVariableReader::read_rows(int descriptor, Index start, const Window& extent,
                                     const Window& window, const LayerBuffer& target,
                                     const RowCallback& on_row) const {
  const Window part = extent.intersect_with(window);
  const Index row_bytes = part.shape.columns * cell_bytes;
  // Full-width rows are read several per call, as many as fit in the CPU core's L2 cache.
  const Index rows_per_call = part.shape.columns == extent.shape.columns
                                  ? std::clamp<Index>((256 << 10) / (row_bytes + 1), 1, IOV_MAX)
                                  : 1;
  std::vector<iovec> rows;
  for (Index row = part.row; row < part.get_end_row(); row += rows_per_call) {
    rows.clear();
    for (Index item = row; item < std::min(row + rows_per_call, part.get_end_row()); ++item) {
      if (!rows.empty() && target.row_stride == row_bytes) {
        rows.back().iov_len += row_bytes;
      } else {
        rows.push_back({get_cell_address(target, window, item, part.column),
                        static_cast<std::size_t>(row_bytes)});
      }
    }
    const Index cell = (row - extent.row) * extent.shape.columns + part.column - extent.column;
    const auto count = static_cast<int>(rows.size());
    const Index bytes = std::min(rows_per_call, part.get_end_row() - row) * row_bytes;
    if (preadv(descriptor, rows.data(), count, start + cell * cell_bytes) != bytes) return false;
    for (const iovec& item : rows) on_row({static_cast<std::byte*>(item.iov_base), item.iov_len});
  }
  return true;
}

bool NetcdfVariableReader::set_dimensions(std::span<const Index> dimensions) {
  if (dimensions.size() < 2) return false;
  shape = {dimensions[dimensions.size() - 2], dimensions.back()};
  chunk_shape = {1, shape.columns};
  layer_count = std::reduce(dimensions.begin(), dimensions.end() - 2, Index{1}, std::multiplies{});
  return true;
}

std::unique_ptr<NetcdfVariableReader> open_contiguous_variable(const std::filesystem::path& path,
                                                               const ContiguousLayout& layout) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return nullptr;
  auto reader = std::make_unique<ContiguousVariableReader>(file, layout);
  return reader->set_dimensions(layout.dimensions) ? std::move(reader) : nullptr;
}

std::unique_ptr<NetcdfVariableReader> open_netcdf_variable(const std::filesystem::path& path,
                                                           const std::string& variable) {
  auto classic = open_classic_variable(path, variable);
  return classic ? std::move(classic) : open_hdf5_variable(path, variable);
}

}  // namespace tessar::io
