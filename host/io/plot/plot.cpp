// Loads the module "plot" on first use and forwards the drawing calls to it.
#include "io/plot/plot.hpp"

#include "core/shared_library.hpp"
#include "io/plot/composite.hpp"

namespace tessar::io {

void write_plot(const std::filesystem::path& path, const Plot& plot) {
  write_plots(path, {&plot, 1}, 1);
}

void write_plots(const std::filesystem::path& path, std::span<const Plot> plots,
                 int plots_per_row) {
  TESSAR_FUNCTION(SharedLibrary::load_module("plot"), tessar_plot_2)(path, plots, plots_per_row);
}

void write_composite(const std::filesystem::path& path, const ColourChannels& channels) {
  TESSAR_FUNCTION(SharedLibrary::load_module("plot"), tessar_composite_1)(path, channels);
}

void write_charts(const std::filesystem::path& path, std::span<const Chart> charts) {
  TESSAR_FUNCTION(SharedLibrary::load_module("plot"), tessar_charts_1)(path, charts);
}

}  // namespace tessar::io
