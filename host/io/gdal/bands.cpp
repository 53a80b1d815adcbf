// Reads and writes the properties of GDAL bands.
#include "io/gdal/dataset_properties.hpp"

#include <algorithm>

#include "io/gdal/geotiff_keys.hpp"

namespace tessar::geo {
namespace {

std::optional<ScalarValue> read_nodata(GDALRasterBand& band, CellType type) {
  int has_nodata = 0;
  const ScalarValue value =
      type == CellType::i64   ? static_cast<ScalarValue>(band.GetNoDataValueAsInt64(&has_nodata))
      : type == CellType::u64 ? static_cast<ScalarValue>(band.GetNoDataValueAsUInt64(&has_nodata))
                              : band.GetNoDataValue(&has_nodata);
  return has_nodata != 0 ? std::optional(value) : std::nullopt;
}

/// Returns the palette and the category names of `band`, or null if it has neither.
std::shared_ptr<const ClassTable> read_classes(GDALRasterBand& band) {
  ClassTable classes;
  const GDALColorTable* table = band.GetColorTable();
  for (int index = 0; table != nullptr && index < table->GetColorEntryCount(); ++index) {
    const GDALColorEntry& entry = *table->GetColorEntry(index);
    std::ranges::copy(std::array{entry.c1, entry.c2, entry.c3, entry.c4},
                      classes.colours.emplace_back().begin());
  }
  for (const char* name : view_list(band.GetCategoryNames())) classes.names.emplace_back(name);
  return classes == ClassTable{} ? nullptr : std::make_shared<const ClassTable>(std::move(classes));
}

/// Returns the properties of `stored`. Asking a GeoTIFF for a unit makes GDAL interpret its CRS.
Band read_band_properties(GDALRasterBand& stored, bool may_have_unit) {
  Band band{get_cell_format(stored)};
  band.nodata = read_nodata(stored, band.format.type);
  band.scale = stored.GetScale();
  band.offset = stored.GetOffset();
  band.name = stored.GetDescription();
  if (may_have_unit && stored.GetUnitType() != nullptr) band.unit = stored.GetUnitType();
  band.classes = read_classes(stored);
  const GDALColorInterp colour = stored.GetColorInterpretation();
  if (colour > GCI_PaletteIndex) band.colour = GDALGetColorInterpretationName(colour);
  return band;
}

}  // namespace

std::vector<Band> read_bands(GDALDataset& dataset, std::vector<int>& mask_owners) {
  const int count = dataset.GetRasterCount();
  std::vector<Band> bands;
  const std::optional<GeoTiffKeys> keys = find_geotiff_keys(dataset);
  for (GDALRasterBand* band : dataset.GetBands()) {
    bands.push_back(read_band_properties(*band, !keys || keys->may_have_units));
  }
  std::optional<int> alpha;
  if (count > 1 && bands.back().colour == "Alpha") {
    alpha = count - 1;
    bands.back().role = Band::Role::alpha;
  }
  std::optional<int> shared_mask;
  for (int index = 0; index < alpha.value_or(count); ++index) {
    const int flags = dataset.GetRasterBand(index + 1)->GetMaskFlags();
    const bool is_per_dataset = (flags & GMF_PER_DATASET) != 0;
    if (flags == GMF_ALL_VALID || flags == GMF_NODATA || (flags & GMF_ALPHA) != 0) {
      bands[index].mask = alpha;
      continue;
    }
    if (!is_per_dataset || !shared_mask) {
      mask_owners.push_back(index + 1);
      bands.push_back({.role = Band::Role::mask});
    }
    if (is_per_dataset && !shared_mask) shared_mask = static_cast<int>(bands.size()) - 1;
    bands[index].mask = is_per_dataset ? shared_mask : static_cast<int>(bands.size()) - 1;
  }
  return bands;
}

void apply_band_properties(const Band& band, GDALRasterBand& target) {
  if (band.nodata && band.format.type == CellType::i64) {
    target.SetNoDataValueAsInt64(static_cast<std::int64_t>(*band.nodata));
  } else if (band.nodata && band.format.type == CellType::u64) {
    target.SetNoDataValueAsUInt64(static_cast<std::uint64_t>(*band.nodata));
  } else if (band.nodata) {
    target.SetNoDataValue(static_cast<double>(*band.nodata));
  }
  if (band.scale != 1 || band.offset != 0) {
    target.SetScale(band.scale);
    target.SetOffset(band.offset);
  }
  if (!band.name.empty()) target.SetDescription(band.name.c_str());
  if (!band.unit.empty()) target.SetUnitType(band.unit.c_str());
  if (!band.colour.empty()) {
    target.SetColorInterpretation(GDALGetColorInterpretationByName(band.colour.c_str()));
  }
  if (!band.classes) return;
  GDALColorTable table;
  for (const auto& [red, green, blue, alpha] : band.classes->colours) {
    const GDALColorEntry entry{red, green, blue, alpha};
    table.SetColorEntry(table.GetColorEntryCount(), &entry);
  }
  if (!band.classes->colours.empty()) target.SetColorTable(&table);
  CPLStringList names;
  for (const std::string& name : band.classes->names) names.AddString(name.c_str());
  if (!names.empty()) target.SetCategoryNames(names.List());
}

}  // namespace tessar::geo
