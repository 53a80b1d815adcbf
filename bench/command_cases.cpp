// Benchmarks the subcommands and options that no peer has, on a tiny and a large input.
#include <cmath>
#include <iterator>
#include <sstream>

#include "bench/raster_tools.hpp"
#include "core/calendar.hpp"
#include "core/shared_library.hpp"
#include "io/files/paths.hpp"

namespace tessar::bench {
namespace {

/// A command line to time. {0} in `line_template` is the input's side length: 64 or `large_side`.
struct Command {
  std::string name;
  std::string line_template;
  Index large_side = 0;
};

/// Returns a CSV table of `days` days, with a tide level every ten minutes.
std::string make_gauge_table(Index days) {
  std::string text = "time,level_m\n";
  for (Index i = 0; i < 144 * days; ++i) {
    const auto hours = static_cast<double>(i) / 6;
    text += fmt::format("{},{:.3f}\n", Date{Time(std::chrono::minutes(10 * i))}.format_iso(),
                        2 * std::cos(0.506 * hours) + 0.7 * std::cos(0.524 * hours));
  }
  return text;
}

/// Generates the input files that the command `line` names, of side length `side`, and times it.
std::vector<Result> measure_command_line(const BenchContext& bench, const std::string& line,
                                         Index side) {
  const Workspace workspace(bench);
  const auto make_command = [&](const std::string& text) {
    std::istringstream stream(fmt::format(fmt::runtime(text), side));
    Arguments arguments{std::istream_iterator<std::string>(stream), {}};
    arguments[0] = get_program_directory() / arguments[0];
    return join_arguments(
        join_arguments({"sh", "-c", R"(cd "$0" && exec "$@" >/dev/null)", workspace.get_path("")},
                       arguments),
        {"-q", "--overwrite"});
  };
  const auto needs = [&](const char* file) { return line.contains(file); };
  if (needs(" echo.npy")) {
    run_program(make_command("sar-cs-image simulate --size {0}x{0} --snr 20 -o echo.npy"));
  }
  if (needs("gauge.csv")) {
    io::write_bytes(workspace.get_path("gauge.csv"), {make_gauge_table(side)});
  }
  if (needs("a.tif")) {
    static_cast<void>(workspace.make_raster("a.tif", {side, side},
                                            "float32(" + make_noise_expression(0) + " % 999)", {}));
  }
  Result result = workspace.measure_command(make_command(line), workspace.get_path("out"));
  result.tool = "Tessar";
  return {result};
}

}  // namespace

std::vector<Case> make_command_cases() {
  const std::vector<Command> all{
      {"simulate", "sar-cs-image simulate --size {0}x{0} --snr 20 -o out.npy", 2048},
      {"compare", "sar-cs-image compare echo.npy echo.npy", 2048},
      {"sweep", "sar-cs-image sweep echo.npy --keep 50,70 --trials 1 -o out.csv", 256},
      {"picture",
       "sar-cs-image echo.npy --taper taylor --upsample 2 --preview out.png --scatterers out.csv",
       1024},
      {"omp-chosen", "sar-cs-image echo.npy --keep 80% --method omp -o out.npy", 1024},
      {"tide", "raster-calc tide gauge.csv --duration 1h,2h --assurance 50,90", 3650},
      {"stats", "raster-calc a a=a.tif --stats --preview out.png", 6000},
      {"cog", "raster-calc a a=a.tif --format COG -o out.tif", 3000},
      {"netcdf", "raster-calc a a=a.tif -o out.nc", 3000},
      {"polygons", "raster-calc (row()//50+col()//50)%3 a=a.tif -o out.gpkg", 3000}};
  std::vector<Case> cases;
  for (const Command& command : all) {
    for (const auto& [size, side] :
         {std::pair{"-tiny", Index{64}}, std::pair{"", command.large_side}}) {
      cases.push_back(
          {"command-" + command.name + size,
           fmt::format("{}, of side {}", fmt::format(fmt::runtime(command.line_template), side),
                       side),
           [line = command.line_template, input_side = side](const BenchContext& bench) {
             return measure_command_line(bench, line, input_side);
           }});
    }
  }
  return cases;
}

}  // namespace tessar::bench
