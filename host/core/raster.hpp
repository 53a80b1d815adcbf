// The interfaces through which a pass reads rasters (Source) and consumes its results (Sink).
#pragma once

#include <any>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "core/cell_type.hpp"
#include "core/grid.hpp"
#include "core/payload.hpp"
#include "core/plane_view.hpp"

namespace tessar {

/// The colours and names of the class values 0, 1, 2 and so on. Either list may be empty.
struct ClassTable {
  std::vector<std::array<std::uint8_t, 4>> colours;  ///< Red, green, blue, alpha.
  std::vector<std::string> names;

  bool operator==(const ClassTable&) const = default;
};

struct LayerLabels;

/// Describes how the cells of one band are stored and what they mean.
struct Band {
  /// `boolean` is data that is 0 or 1. `alpha` and `mask` bands mark other bands' valid cells.
  enum class Role : std::uint8_t { data, boolean, alpha, mask };

  CellFormat format;
  Role role = Role::data;
  std::optional<ScalarValue> nodata;
  std::optional<int> mask;  ///< The index of the band that is zero where this one is NoData.
  double scale = 1;
  double offset = 0;
  std::string name;
  std::string colour;  ///< The colour interpretation, such as "Red", or empty.
  std::string unit;
  std::shared_ptr<const ClassTable> classes;
  std::optional<Date> date;
  bool is_vector_field = false;  ///< Rasterized from features, and NoData outside them.
  /// The variable that it is a layer of, and its coordinates (core/layer_labels.hpp). May be null.
  std::shared_ptr<const LayerLabels> labels;
};

/// The KEY=VALUE lines of a raster or a band, by GDAL metadata domain.
using Metadata = std::map<std::string, std::vector<std::string>>;

/// The storage blocks of a raster, which determine the windows that are cheap to read.
struct BlockLayout {
  Shape shape{1, 1};
  Index row = 0;  ///< With `column`, the origin of any one block.
  Index column = 0;
  bool is_striped = false;     ///< Each block spans the raster's width.
  bool is_compressed = false;  ///< Reading part of a block decodes all of it.
  bool is_in_memory = false;
  bool has_file_per_block = false;  ///< A machine may then have only some of the blocks.
};

/// A band index and the buffer for its cells of one window, in row-major order without padding.
struct BandCells {
  int band = 0;
  std::byte* cells = nullptr;
};

/// A raster that can be read window by window. Any number of threads may read it concurrently.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  Grid grid;
  std::vector<Band> bands;  ///< Masks come last.
  BlockLayout blocks;
  bool bands_are_times = false;  ///< The bands are layers of one quantity, and not colours.
  std::optional<Date> date;      ///< The date of the entire raster, if its metadata give one.

  /// Fills the buffer of each `requested` band. `window` must be inside the raster.
  virtual void read_window(const Window& window, std::span<const BandCells> requested) = 0;

  /// Reads `window` into buffers that hold the larger `region`. Returns false, without reading, if
  /// the source does not support this.
  virtual bool read_into_region(const Window& /*window*/, std::span<const BandCells> /*requested*/,
                                const Window& /*region*/) {
    return false;
  }

  /// Returns the array, in host or GPU memory, that holds `band` from the raster's first cell on.
  /// A pass then uses the array in place where it can. `cells` is null if there is no such array.
  virtual ConstPlaneView get_view(int /*band*/) { return {}; }

  /// Returns whether this machine has the files that contain `window`.
  virtual bool has_window_files(const Window& /*window*/) { return true; }

  /// Returns the metadata of the raster and then of each band, or an empty vector.
  virtual std::vector<Metadata> read_metadata() { return {}; }
};

/// One buffer per band, each holding the cells of one window in row-major order without padding.
using BandBuffers = std::span<std::byte* const>;

/// What `Sink::map_window` produces from one shard (tile), and `Sink::merge_result` consumes.
struct PartialResult {
  Index shard = 0;
  Window window;      ///< The shard with its halo, relative to the origin of the pass's area.
  BandBuffers bands;  ///< The cells. Valid in `merge_result` if the sink has no mapper kind.
  Payload parts;      ///< Byte blocks, such as compressed tiles. Only these are sent between ranks.
  std::any value;     ///< A typed result, which `Sink::serialize_result` converts to `parts`.
};

/// Consumes the output of a pass in two steps: `map_window` runs in parallel on the thread that
/// computed a shard, and `merge_result` runs serially in the process that owns the sink.
class Sink {
 public:
  /// What another rank needs to create a replica: a copy of this sink that only runs `map_window`.
  struct MapperConfig {
    std::string kind;  ///< If empty, ranks send the cells, and the sink itself maps them.
    std::string serialized_config;
  };

  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Adds the cells of `window` to `result`. Called concurrently for different shards. `window` is
  /// `result.window`, unless the tiling has `piece_rows`: then each piece follows, top to bottom.
  virtual void map_window(const Window& /*window*/, BandBuffers /*bands*/,
                          PartialResult& /*result*/) {}

  /// Completes `result`. Called on the same thread after the last `map_window` of a shard.
  virtual void finish_shard(PartialResult& /*result*/) {}

  /// Adds `result` to the sink's output. Called once per shard and never concurrently.
  virtual void merge_result(PartialResult& /*result*/) {}

  /// Returns whether `merge_result` must receive the shards in row-major order.
  [[nodiscard]] virtual bool requires_order() const { return true; }

  /// Returns whether the sink uses `shard`. A shard that no sink needs is not read.
  [[nodiscard]] virtual bool needs_shard(Index /*shard*/) const { return true; }

  /// Returns whether input buffers may be passed to `map_window` without a copy, which requires
  /// that `map_window` does not modify them and that `merge_result` does not read them.
  [[nodiscard]] virtual bool can_use_input_buffers() const { return false; }

  /// Returns the array, in host or GPU memory, that receives `band` from the area's first cell on.
  /// A pass then computes into it in place where it can. `cells` is null if there is no such array.
  virtual PlaneView get_view(int /*band*/) { return {}; }

  // The remaining functions are called only for passes that the scheduler runs.

  /// Returns what another rank needs to create this sink's replica.
  [[nodiscard]] virtual MapperConfig get_mapper_config() const { return {}; }

  /// Converts `result.value` to `result.parts`. Called on the replica, after `finish_shard`.
  virtual void serialize_result(PartialResult& /*result*/) {}

  /// Restores `result.value` from `result.parts`. Called before `merge_result`.
  virtual void deserialize_result(PartialResult& /*result*/) {}

  /// Returns whether the `parts` that an earlier run left in the journal can still be merged.
  [[nodiscard]] virtual bool is_result_valid(std::span<const std::string> /*parts*/) const {
    return true;
  }
};

/// Maps each `MapperConfig::kind` to the function that creates such a sink on a worker rank.
using MapperFactories =
    std::map<std::string, std::unique_ptr<Sink> (*)(std::string_view serialized_config)>;

}  // namespace tessar
