// Reads a NetCDF-4 variable. HDF5 only fetches the compressed chunks, under its global lock. They
// are decoded outside that lock.
#include <isa-l/igzip_lib.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "core/parallel.hpp"
#include "io/files/scratch_file.hpp"
#include "io/hdf5/hdf5_handle.hpp"
#include "io/netcdf/byte_order.hpp"
#include "io/netcdf/variable_reader.hpp"

namespace tessar::io {
namespace {

/// One index or length per dimension. A chunk is identified by its first cell's indices.
using ChunkCoordinates = std::vector<hsize_t>;

/// Inflates zlib data into `cells`. Returns false unless they are valid and fill it exactly.
bool decompress_chunk(std::span<std::byte> compressed, std::span<std::byte> cells) {
  thread_local const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_ZLIB;
  state->next_in = reinterpret_cast<std::uint8_t*>(compressed.data());
  state->avail_in = compressed.size();
  state->next_out = reinterpret_cast<std::uint8_t*>(cells.data());
  state->avail_out = cells.size();
  return isal_inflate_stateless(state.get()) == ISAL_DECOMP_OK && state->avail_out == 0;
}

/// Stores decoded chunks in a scratch file, while at least a fifth of the disk's initial free space
/// remains.
class ChunkSpillFile {
 public:
  /// The state of one chunk. `start` is its offset in the scratch file, once it is stored.
  struct Entry {
    std::mutex mutex;
    bool was_decoded = false;
    std::optional<Index> start;
  };

  /// Sets the directory of the scratch file. Until this is called, no chunk is stored.
  void set_directory(const std::filesystem::path& directory) {
    directory_ = directory;
    reserved_bytes_ = get_free_bytes() / 5;
  }

  /// Returns the state of the chunk whose first cell is at `corner`, creating it on first use.
  Entry& get_entry(const ChunkCoordinates& corner) {
    const std::scoped_lock lock(mutex_);
    return entries_[corner];
  }

  /// Appends `bytes` and returns their offset, or nothing if there is not enough free space.
  std::optional<Index> store_chunk(std::span<const std::byte> bytes) {
    if (get_free_bytes() < reserved_bytes_ + bytes.size()) return std::nullopt;
    std::call_once(file_created_, [&] { file_ = std::make_unique<ScratchFile>(directory_); });
    const Index start = end_.fetch_add(std::ssize(bytes));
    file_->write_at(start, bytes);
    return start;
  }

  [[nodiscard]] int get_descriptor() const { return file_->get_descriptor(); }

 private:
  [[nodiscard]] std::uintmax_t get_free_bytes() const {
    std::error_code failure;
    const auto space = std::filesystem::space(directory_, failure);
    return failure ? 0 : space.available;
  }

  std::filesystem::path directory_;
  std::uintmax_t reserved_bytes_ = 0;
  std::mutex mutex_;
  std::map<ChunkCoordinates, Entry> entries_;
  std::once_flag file_created_;
  std::unique_ptr<ScratchFile> file_;
  std::atomic<Index> end_ = 0;
};

/// Reads a chunked NetCDF-4 variable, decompressing its chunks in parallel.
class Hdf5VariableReader final : public NetcdfVariableReader {
 public:
  Hdf5VariableReader(const std::filesystem::path& path, const std::string& variable)
      : file_(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)),
        dataset_(H5Dopen2(file_, variable.c_str(), H5P_DEFAULT)) {
    const Hdf5Handle type(H5Dget_type(dataset_));
    const Hdf5Handle space(H5Dget_space(dataset_));
    dimensions_.resize(std::max(0, H5Sget_simple_extent_ndims(space)));
    H5Sget_simple_extent_dims(space, dimensions_.data(), nullptr);
    cell_bytes = static_cast<int>(H5Tget_size(type));
    is_big_endian = H5Tget_order(type) == H5T_ORDER_BE;
  }

  /// Returns the variable's layout, which has no offsets unless the storage is contiguous.
  [[nodiscard]] ContiguousLayout get_contiguous_layout() const {
    ContiguousLayout layout{{dimensions_.begin(), dimensions_.end()}, cell_bytes, is_big_endian};
    const haddr_t start = H5Dget_offset(dataset_);
    if (start != HADDR_UNDEF) layout.offsets = {static_cast<Index>(start)};
    return layout;
  }

  /// Reads the chunk shape and filters. Returns false unless the dataset is chunked, with no
  /// filter, deflate, or shuffle and deflate.
  bool read_chunk_layout() {
    const Hdf5Handle properties(H5Dget_create_plist(dataset_));
    chunk_lengths_.resize(dimensions_.size());
    const auto rank = static_cast<int>(dimensions_.size());
    if (!set_dimensions(get_contiguous_layout().dimensions) ||
        H5Pget_chunk(properties, rank, chunk_lengths_.data()) < 0) {
      return false;
    }
    std::vector<H5Z_filter_t> filters(std::max(0, H5Pget_nfilters(properties)));
    for (std::size_t i = 0; i < filters.size(); ++i) {
      filters[i] = H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    }
    shuffled_ = filters == std::vector<H5Z_filter_t>{H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE};
    deflated_ = shuffled_ || filters == std::vector<H5Z_filter_t>{H5Z_FILTER_DEFLATE};
    chunk_bytes_ = cell_bytes;
    for (const hsize_t length : chunk_lengths_) chunk_bytes_ *= length;
    tile_ = {static_cast<Index>(chunk_lengths_[rank - 2]),
             static_cast<Index>(chunk_lengths_.back())};
    constexpr Index max_shard_bytes = 32 << 20;
    if (tile_.count_cells() * cell_bytes * layer_count > max_shard_bytes) {
      spill_file_ = std::make_unique<ChunkSpillFile>();
    } else {
      chunk_shape = tile_;
    }
    return deflated_ || filters.empty();
  }

  /// Returns the file offset of each layer if each is one large uncompressed chunk, otherwise none.
  [[nodiscard]] std::vector<Index> find_layer_offsets() const {
    // Each lookup searches the chunk index, and old versions of HDF5 omit a user block's size.
    constexpr std::size_t min_chunk_bytes = 256 << 10;
    hsize_t user_block_bytes = 0;
    H5Pget_userblock(Hdf5Handle(H5Fget_create_plist(file_)), &user_block_bytes);
    if (deflated_ || tile_ != shape || chunk_bytes_ < min_chunk_bytes || user_block_bytes > 0 ||
        std::cmp_not_equal(chunk_bytes_, shape.count_cells() * cell_bytes)) {
      return {};
    }
    std::vector<Index> offsets;
    for (Index layer = 0; layer < layer_count; ++layer) {
      haddr_t address = HADDR_UNDEF;
      hsize_t size = 0;
      unsigned filters = 0;
      H5Dget_chunk_info_by_coord(dataset_, get_layer_coordinates(layer).data(), &filters, &address,
                                 &size);
      if (size != chunk_bytes_) return {};
      offsets.push_back(static_cast<Index>(address));
    }
    return offsets;
  }

  void set_scratch_directory(const std::filesystem::path& directory) override {
    if (spill_file_) spill_file_->set_directory(directory);
  }

  bool read_window(const Window& window, std::span<const LayerBuffer> targets,
                   const RowCallback& on_row) override {
    std::vector<ChunkRequest> requests = plan_chunk_requests(window, targets);
    std::atomic succeeded = true;
    // A chunk that another shard is decoding is deferred to the second iteration.
    for (const bool wait : {false, true}) {
      const auto read_one = [&](Index i) {
        if (!requests[i].done && !serve_request(requests[i], window, on_row, wait)) {
          succeeded = false;
        }
      };
      // With large chunks a pass may have a single shard, so idle threads decode chunks too.
      tbb::this_task_arena::isolate([&] {
        for_each_index(std::ssize(requests), static_cast<Index>(chunk_bytes_), read_one);
      });
    }
    return succeeded;
  }

 private:
  /// A chunk to read, and the destinations of its layers, each with its byte offset in the chunk.
  struct ChunkRequest {
    ChunkCoordinates corner;
    Window extent;
    std::vector<std::pair<LayerBuffer, Index>> targets;
    bool done = false;
  };

  /// Returns one request for each chunk that holds part of `window` of the target layers.
  [[nodiscard]] std::vector<ChunkRequest> plan_chunk_requests(
      const Window& window, std::span<const LayerBuffer> targets) const {
    std::map<ChunkCoordinates, decltype(ChunkRequest::targets)> groups;
    for (const LayerBuffer& target : targets) {
      ChunkCoordinates corner = get_layer_coordinates(target.layer);
      hsize_t index = 0;
      for (std::size_t axis = 0; axis + 2 < corner.size(); ++axis) {
        index = index * chunk_lengths_[axis] + corner[axis] % chunk_lengths_[axis];
        corner[axis] -= corner[axis] % chunk_lengths_[axis];
      }
      groups[corner].emplace_back(target,
                                  static_cast<Index>(index) * tile_.count_cells() * cell_bytes);
    }
    std::vector<ChunkRequest> requests;
    for (const auto& [first, group_targets] : groups) {
      ChunkCoordinates corner = first;
      for (Index row = window.row - window.row % tile_.rows; row < window.get_end_row();
           row += tile_.rows) {
        for (Index column = window.column - window.column % tile_.columns;
             column < window.get_end_column(); column += tile_.columns) {
          corner.end()[-2] = row;
          corner.back() = column;
          requests.push_back({corner, {row, column, tile_}, group_targets});
        }
      }
    }
    return requests;
  }

  /// Copies the part of `window` in the requested chunk to the request's targets, and returns false
  /// on failure. Without `wait`, leaves `request.done` false if another thread holds the chunk.
  bool serve_request(ChunkRequest& request, const Window& window, const RowCallback& on_row,
                     bool wait) {
    const Window part = request.extent.intersect_with(window);
    std::unique_lock<std::mutex> lock;
    auto* entry = spill_file_ ? &spill_file_->get_entry(request.corner) : nullptr;
    if (entry != nullptr) {
      lock = std::unique_lock(entry->mutex, std::try_to_lock);
      if (!lock && !wait) return true;
      if (!lock) lock.lock();
    }
    request.done = true;
    if (const auto start = entry != nullptr ? entry->start : std::nullopt) {
      lock.unlock();
      return std::ranges::all_of(request.targets, [&](const auto& target) {
        return read_rows(spill_file_->get_descriptor(), *start + target.second, request.extent,
                         window, target.first, on_row);
      });
    }
    const std::byte* cells = decode_chunk(request.corner);
    if (cells == nullptr) return false;
    // A full pass will need the rest of the chunk later, so the chunk is stored. A narrow window
    // may be the only read, so it stores the chunk only on the second use.
    const Shape inside = request.extent.intersect_with({0, 0, shape}).shape;
    if (entry != nullptr && part.shape != inside &&
        (std::exchange(entry->was_decoded, true) || part.shape.columns == inside.columns)) {
      entry->start = spill_file_->store_chunk({cells, chunk_bytes_});
    }
    const Index row_bytes = part.shape.columns * cell_bytes;
    for (const auto& [target, offset] : request.targets) {
      for (Index row = part.row; row < part.get_end_row(); ++row) {
        std::byte* to = get_cell_address(target, window, row, part.column);
        const Index cell =
            (row - request.extent.row) * tile_.columns + part.column - request.extent.column;
        std::memcpy(to, cells + offset + cell * cell_bytes, row_bytes);
        on_row(std::span(to, row_bytes));
      }
    }
    return true;
  }

  /// Returns the index, in each dimension, of the first cell of `layer`.
  [[nodiscard]] ChunkCoordinates get_layer_coordinates(hsize_t layer) const {
    ChunkCoordinates corner(dimensions_.size());
    for (std::size_t axis = dimensions_.size() - 2; axis-- > 0; layer /= dimensions_[axis]) {
      corner[axis] = layer % dimensions_[axis];
    }
    return corner;
  }

  /// Returns the decoded chunk, valid until this thread's next call, or null on failure.
  [[nodiscard]] const std::byte* decode_chunk(const ChunkCoordinates& corner) const {
    thread_local std::array<std::vector<std::byte>, 2> buffers;
    auto& [stored, cells] = buffers;
    disable_hdf5_messages();
    hsize_t size = 0;
    if (H5Dget_chunk_storage_size(dataset_, corner.data(), &size) < 0 ||
        size > 2 * chunk_bytes_ + 1024 || (deflated_ ? size == 0 : size != chunk_bytes_)) {
      return nullptr;
    }
    stored.resize(std::max({stored.size(), static_cast<std::size_t>(size), chunk_bytes_}));
    std::uint32_t skipped_filters = 0;
    const herr_t status =
        H5Dread_chunk(dataset_, H5P_DEFAULT, corner.data(), &skipped_filters, stored.data());
    if (status < 0 || skipped_filters != 0) return nullptr;
    if (!deflated_) return stored.data();
    cells.resize(std::max<std::size_t>(cells.size(), chunk_bytes_));
    if (!decompress_chunk({stored.data(), size}, {cells.data(), chunk_bytes_})) return nullptr;
    if (!shuffled_) return cells.data();
    io::unshuffle_bytes({cells.data(), chunk_bytes_}, stored.data(), cell_bytes);
    return stored.data();
  }

  Hdf5Handle file_;
  Hdf5Handle dataset_;

  ChunkCoordinates dimensions_;
  ChunkCoordinates chunk_lengths_;

  Shape tile_;  ///< The rows and columns of a chunk.
  std::size_t chunk_bytes_ = 0;
  bool shuffled_ = false;
  bool deflated_ = false;
  std::unique_ptr<ChunkSpillFile> spill_file_;
};

}  // namespace

void disable_hdf5_messages() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

std::unique_ptr<NetcdfVariableReader> open_hdf5_variable(const std::filesystem::path& path,
                                                         const std::string& variable) try {
  disable_hdf5_messages();
  auto reader = std::make_unique<Hdf5VariableReader>(path, variable);
  ContiguousLayout layout = reader->get_contiguous_layout();
  if (layout.offsets.empty()) {
    if (!reader->read_chunk_layout()) return nullptr;
    layout.offsets = reader->find_layer_offsets();
  }
  if (!layout.offsets.empty()) return open_contiguous_variable(path, layout);
  hbool_t is_thread_safe = false;
  H5is_library_threadsafe(&is_thread_safe);
  return is_thread_safe ? std::move(reader) : nullptr;
} catch (const Error&) {
  return nullptr;
}

}  // namespace tessar::io
