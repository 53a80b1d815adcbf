// Walks a VRT's XML. GDAL's own file list omits nested sources and connection strings.
#include "io/gdal/vrt_file.hpp"

#include <cpl_minixml.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "io/files/input_files.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

namespace {

/// Returns the existing files that the element `node` names. `default_relative` is the value of
/// the attribute relativeToVRT if that is absent, and `directory` is that of the VRT.
std::vector<std::string> list_named_files(const CPLXMLNode* node, const char* default_relative,
                                          const std::filesystem::path& directory) {
  const bool is_relative = CPLTestBool(CPLGetXMLValue(node, "relativeToVRT", default_relative));
  return io::list_referenced_files(CPLGetXMLValue(node, "", ""), is_relative ? directory : "");
}

/// Returns the offset that follows the last byte of the raw band `band` of the VRT `document`.
Index compute_raw_band_end(const CPLXMLNode* document, const CPLXMLNode* band) {
  const auto read_number = [](const CPLXMLNode* node, const char* key, Index default_value) {
    const char* text = CPLGetXMLValue(node, key, nullptr);
    // A negative stride does not extend the file, and the upper limit prevents an overflow.
    return text != nullptr ? std::clamp<Index>(CPLAtoGIntBig(text), 0, 1 << 30) : default_value;
  };
  const Index cell_bytes =
      GDALGetDataTypeSizeBytes(GDALGetDataTypeByName(CPLGetXMLValue(band, "dataType", "Byte")));
  const Index columns = read_number(document, "=VRTDataset.rasterXSize", 1);
  const Index rows = read_number(document, "=VRTDataset.rasterYSize", 1);
  const Index cell_stride = read_number(band, "PixelOffset", cell_bytes);
  const Index row_stride =
      read_number(band, "LineOffset", std::min<Index>(cell_bytes * columns, 1 << 30));
  const Index start =
      std::min<Index>(CPLAtoGIntBig(CPLGetXMLValue(band, "ImageOffset", "0")), Index{1} << 60);
  return start + row_stride * (rows - 1) + cell_stride * (columns - 1) + cell_bytes;
}

}  // namespace

VrtContents read_vrt_contents(const std::string& name) {
  const GdalErrorScope errors;
  const bool is_inline = name.starts_with('<');
  const CPLXMLTreeCloser tree(is_inline ? CPLParseXMLString(name.c_str())
                                        : CPLParseXMLFile(name.c_str()));
  const std::filesystem::path directory =
      std::filesystem::path(is_inline ? "" : name).parent_path();
  VrtContents contents;
  std::set<std::string> files;
  for (std::vector<const CPLXMLNode*> pending{tree.get()}; !pending.empty();) {
    const CPLXMLNode* node = pending.back();
    pending.pop_back();
    if (node == nullptr) continue;
    pending.push_back(node->psNext);
    const std::string_view tag = node->pszValue;
    if (node->eType != CXT_Element || tag == "Metadata") continue;
    if (EQUAL(CPLGetXMLValue(node, "subClass", ""), "VRTRawRasterBand")) {
      for (const std::string& file :
           list_named_files(CPLGetXMLNode(node, "SourceFilename"), "1", directory)) {
        std::int64_t& bytes = contents.raw_file_sizes[*files.insert(file).first];
        bytes = std::max<Index>(bytes, compute_raw_band_end(tree.get(), node));
      }
      continue;
    }
    pending.push_back(node->psChild);
    if (tag == "SourceFilename" || tag == "SourceDataset" || tag == "SrcDataSource") {
      files.insert_range(list_named_files(node, "0", directory));
    } else if (tag.ends_with("Source")) {
      contents.constructs.emplace(tag);
    } else if (const char* subclass = CPLGetXMLValue(node, "subClass", nullptr)) {
      contents.constructs.emplace(subclass);
    }
  }
  contents.source_files.assign_range(files);
  return contents;
}

}  // namespace tessar::geo
