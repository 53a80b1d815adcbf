// The option table of the command `compare`.
#include "options/sar/radar_parsers.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::options {

void add_compare_options(OptionTable& table, sar::CompareOptions& options) {
  table.command = "sar-cs-image compare";
  table.summary = "Measures the difference between an image and a reference.";
  table.examples = "Example:\n  sar-cs-image compare sparse.npy full.tif --preview difference.png";
  table.operands = {{"IMAGE", "FILE or FILE:VARIABLE"}, {"REFERENCE", "FILE or FILE:VARIABLE"}};
  table.bind_operands = [&](std::span<const std::string> files) {
    options.image = files[0];
    options.reference = files[1];
  };
  table.add_option("variable", ValueType::string, "PATH", assign_to(options.variable),
                   "Variable to read from a file that contains several");
  table.section = "Output";
  table.add_job_options(options.common, image_range_unit, default_image_range);
}

}  // namespace tessar::options
