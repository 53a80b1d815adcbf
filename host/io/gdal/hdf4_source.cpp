// Applies an HDF4 variable's attributes to the cells that GDAL's raster interface reads. That
// interface is used because it georeferences the grids and swaths of HDF-EOS.
#include <utility>

#include "io/cf/cell_encoding.hpp"
#include "io/gdal/cf_source.hpp"

namespace tessar::geo {
namespace {

/// A source in which all missing cells of another source have one NoData value.
class DecodedSource final : public Source {
 public:
  DecodedSource(std::shared_ptr<Source> stored, cf::CellEncoding encoding)
      : stored_(std::move(stored)), encoding_(std::move(encoding)) {
    grid = stored_->grid;
    bands = stored_->bands;
    blocks = stored_->blocks;
    bands_are_times = stored_->bands_are_times;
    date = stored_->date;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    stored_->read_window(window, requested);
    const Index bytes = window.shape.count_cells() * encoding_.format.get_cell_bytes();
    for (const auto& [band, cells] : requested) {
      if (bands[band].role == Band::Role::data) {
        encoding_.replace_missing_cells({cells, cells + bytes});
      }
    }
  }

  std::vector<Metadata> read_metadata() override { return stored_->read_metadata(); }

 private:
  std::shared_ptr<Source> stored_;
  cf::CellEncoding encoding_;
};

}  // namespace

std::shared_ptr<Source> decode_hdf4_source(std::shared_ptr<Source> source,
                                           const InputOverrides& overrides) {
  Attributes attributes;
  std::vector<Metadata> metadata = source->read_metadata();
  for (const std::string_view item : metadata[0][""]) {
    const std::size_t equals = item.find('=');
    attributes[std::string(item.substr(0, equals))].text = item.substr(equals + 1);
  }
  if (const auto nodata = source->bands[0].nodata) {
    attributes.try_emplace("_FillValue", Attribute{"", {*nodata}});
  }
  const bool follows_cf = get_attribute_text(attributes, "Conventions").starts_with("CF");
  const cf::CellEncoding encoding(attributes, source->bands[0].format,
                                  follows_cf ? cf::Convention::generic : cf::Convention::hdf4,
                                  overrides.scale);
  for (Band& band : source->bands) {
    if (band.role == Band::Role::data) encoding.apply_to(band);
  }
  overrides.apply_to(*source);
  if (overrides.nodata || !encoding.has_other_missing_cells()) return source;
  return std::make_shared<DecodedSource>(std::move(source), encoding);
}

}  // namespace tessar::geo
