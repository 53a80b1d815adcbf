// A lower bound for an NDVI through GDAL: reads each block of two files and writes a float32 block,
// bypassing the block cache, with no arithmetic. The arguments are the two inputs and the output.
#include <gdal_priv.h>

#include <string>
#include <vector>

int main(int count, char** values) {
  GDALAllRegister();
  if (count != 4) return 2;
  const GDALDatasetUniquePtr first(GDALDataset::Open(values[1], GDAL_OF_RASTER));
  const GDALDatasetUniquePtr second(GDALDataset::Open(values[2], GDAL_OF_RASTER));
  if (!first || !second) return 1;
  const int columns = first->GetRasterXSize();
  const int rows = first->GetRasterYSize();
  int width = 0;
  int height = 0;
  first->GetRasterBand(1)->GetBlockSize(&width, &height);
  CPLStringList options;
  options.SetNameValue("BLOCKYSIZE", std::to_string(height).c_str());
  if (width < columns) {
    options.SetNameValue("TILED", "YES").SetNameValue("BLOCKXSIZE", std::to_string(width).c_str());
  }
  const GDALDatasetUniquePtr output(
      first->GetDriver()->Create(values[3], columns, rows, 1, GDT_Float32, options.List()));
  if (!output) return 1;
  output->SetSpatialRef(first->GetSpatialRef());

  const std::size_t cells = static_cast<std::size_t>(width) * height;
  std::vector<std::uint16_t> block(2 * cells);
  for (int y = 0; y * height < rows; ++y) {
    for (int x = 0; x * width < columns; ++x) {
      if (first->GetRasterBand(1)->ReadBlock(x, y, block.data()) != CE_None ||
          second->GetRasterBand(1)->ReadBlock(x, y, block.data() + cells) != CE_None ||
          output->GetRasterBand(1)->WriteBlock(x, y, block.data()) != CE_None) {
        return 1;
      }
    }
  }
  return 0;
}
