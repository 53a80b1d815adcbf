// Copies metadata domains and raster attribute tables from and to GDAL.
#include "io/gdal/dataset_properties.hpp"

#include <gdal_rat.h>

#include <set>

namespace tessar::geo {
namespace {

/// Tessar's own domain, which holds a band's raster attribute table as XML.
constexpr const char* table_domain = "xml:attribute-table";

/// Copies the items of one metadata domain of `object` into `metadata`.
void add_domain(GDALMajorObject& object, const char* domain, Metadata& metadata) {
  for (const char* line : view_list(object.GetMetadata(domain))) {
    metadata[domain].emplace_back(line);
  }
}

/// Returns all metadata of a dataset or band, except RPCs and the domains that describe storage.
Metadata read_domains(GDALMajorObject& object) {
  static const std::set<std::string> excluded_domains{
      "IMAGE_STRUCTURE", "SUBDATASETS", "DERIVED_SUBDATASETS", "RPC", "xml:VRT", "vrt_sources"};
  Metadata metadata;
  CPLStringList domains(object.GetMetadataDomainList());
  domains.AddString("");
  for (const char* domain : view_list(domains.List())) {
    if (!excluded_domains.contains(domain) && !metadata.contains(domain)) {
      add_domain(object, domain, metadata);
    }
  }
  return metadata;
}

}  // namespace

std::vector<Metadata> read_all_metadata(GDALDataset& dataset) {
  std::vector<Metadata> result{read_domains(dataset)};
  for (GDALRasterBand* band : dataset.GetBands()) {
    Metadata& band_metadata = result.emplace_back(read_domains(*band));
    const GDALRasterAttributeTable* table = band->GetDefaultRAT();
    const CPLXMLTreeCloser tree(table != nullptr ? table->Serialize() : nullptr);
    if (tree) band_metadata[table_domain] = {consume_string(CPLSerializeXMLTree(tree.get()))};
  }
  return result;
}

std::vector<Metadata> read_default_metadata(GDALDataset& dataset) {
  std::vector<Metadata> result(1);
  add_domain(dataset, "", result[0]);
  for (GDALRasterBand* band : dataset.GetBands()) add_domain(*band, "", result.emplace_back());
  return result;
}

void apply_metadata(const std::vector<Metadata>& metadata, GDALDataset& dataset) {
  for (int number = 0; number < std::ssize(metadata) && number <= dataset.GetRasterCount();
       ++number) {
    GDALRasterBand* band = number > 0 ? dataset.GetRasterBand(number) : nullptr;
    GDALMajorObject& object = band != nullptr ? static_cast<GDALMajorObject&>(*band) : dataset;
    for (const auto& [domain, lines] : metadata[number]) {
      if (domain != table_domain) {
        CPLStringList list;
        for (const std::string& line : lines) list.AddString(line.c_str());
        object.SetMetadata(list.List(), domain.c_str());
        continue;
      }
      const CPLXMLTreeCloser tree(CPLParseXMLString(lines.at(0).c_str()));
      GDALDefaultRasterAttributeTable table;
      if (band != nullptr && tree && table.XMLInit(tree.get(), "") == CE_None) {
        band->SetDefaultRAT(&table);
      }
    }
  }
}

}  // namespace tessar::geo
