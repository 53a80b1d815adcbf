// The main function of sar-cs-image.
#include "apps/common/application.hpp"
#include "apps/common/openblas.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::apps {
namespace {

/// Adds the simulate options, with --output required: a program can return the echo only in a file.
void add_simulate_flags(options::OptionTable& table, sar::SimulateOptions& simulate_options) {
  options::add_simulate_options(table, simulate_options);
  table.get_option("output").is_required = true;
}

/// Adds the image options for a program, which needs the images only in its output files.
void add_image_flags(options::OptionTable& table, sar::ImageOptions& image_options) {
  options::add_image_options(table, image_options);
  image_options.returns_images = false;
}

/// Runs the image command, after checking that at least one output file is requested.
void write_image(const sar::ImageOptions& options, const runtime::JobContext& context) {
  const runtime::CommonOptions& common = options.common;
  if ((options.output + options.scatterers + common.preview + common.report).empty()) {
    throw UsageError("nothing to write; give -o IMAGE, or --preview, --report or --scatterers");
  }
  sar::run_image(options, context);
}

/// Runs the sweep command, after checking that at least one output file is requested.
void write_sweep(const sar::SweepOptions& options, const runtime::JobContext& context) {
  if ((options.output + options.images + options.common.preview + options.common.report).empty()) {
    throw UsageError("nothing to write; give -o TABLE.csv, or --preview, --images or --report");
  }
  sar::run_sweep(options, context);
}

/// Runs the compare command, and prints its three metrics on standard output.
void print_comparison(const sar::CompareOptions& options, const runtime::JobContext& context) {
  const sar::Comparison result = sar::run_compare(options, context).comparison;
  print_output(fmt::format(
      "relative error    {:.2f} dB\ncorrelation       {:.6f}\nhistogram cosine  {:.6f}\n",
      result.error_db, result.correlation, result.histogram_cosine));
}

void dispatch_sar_command(Application& app) {
  if (app.consume_subcommand("simulate")) {
    app.run_command(add_simulate_flags, sar::run_simulate);
  } else if (app.consume_subcommand("sweep")) {
    app.run_command(options::add_sweep_options, write_sweep, sar::get_sweep_stage_factories);
  } else if (app.consume_subcommand("compare")) {
    app.run_command(options::add_compare_options, print_comparison);
  } else {
    app.run_command(add_image_flags, write_image, sar::get_image_stage_factories);
  }
}

}  // namespace
}  // namespace tessar::apps

int main(int argc, char** argv) {
  tessar::apps::disable_openblas_threads();
  return tessar::apps::Application("sar-cs-image", argc, argv)
      .run_main(tessar::apps::dispatch_sar_command);
}
