// The module `calc`, which contains all subcommands of raster-calc.
#include "apps/raster_calc/entry.hpp"
#include "apps/raster_calc/gdal_calc_form.hpp"
#include "options/raster/raster_options.hpp"
#include "raster/commands/calc_command.hpp"
#include "raster/commands/domains.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::apps {
namespace {

/// Runs the calculator, and prints its text result on standard output.
void print_calc_result(const calc::CalcOptions& options, const runtime::JobContext& context) {
  print_output(calc::run_calc(options, context).text);
}

/// Runs the calculator, in its own syntax or in gdal_calc.py's, or the zonal command.
void run_expression_command(Application& app, bool is_zonal) {
  calc::CalcOptions calc_options;
  options::OptionTable table;
  bool list_functions = false;
  table.add_flag("list-functions", list_functions, "Print the functions of the language and exit");
  (is_zonal ? options::add_zonal_options : options::add_calc_options)(table, calc_options);
  Arguments arguments(std::from_range, app.get_arguments());
  const bool is_gdal_form = !is_zonal && is_gdal_calc_form(arguments);
  if (is_gdal_form) arguments = translate_gdal_calc(arguments, calc_options);
  const auto operands = parse_command_line(table, escape_operands(table, arguments));
  if (!operands) return;
  if (list_functions) {
    return print_output(expr::format_function_reference(calc::get_domains().functions));
  }
  if (is_gdal_form && !operands->empty()) {
    throw UsageError("'{}' belongs to no option; inputs are given as -A FILE", operands->front());
  }
  // `translate_gdal_calc` sets these options outside the table, so add them to the job's hash.
  if (calc_options.hide_nodata) table.add_to_hash(Arguments{"--hideNoData"});
  for (const auto& output : calc_options.outputs) table.add_to_hash(Arguments{output.path});
  app.run_job(
      table, *operands, calc_options.common,
      [&](const runtime::JobContext& context) { print_calc_result(calc_options, context); },
      [&] { return calc::make_calc_services(calc_options); });
}

void run_view_command(Application& app) {
  view::ViewOptions view_options;
  options::OptionTable table(options::add_view_options, view_options);
  const auto operands = parse_command_line(table, escape_operands(table, app.get_arguments()));
  if (!operands) return;
  view::run_view(view_options, app.finish_options(table, *operands),
                 [](const std::string& url) { print_output(url + '\n'); });
}

}  // namespace

void dispatch_raster_command(Application& app) {
  if (app.consume_subcommand("tide")) {
    app.run_command(
        options::add_tide_options,
        [](const auto&... arguments) { print_output(calc::run_tide(arguments...).text); },
        +[](const calc::TideOptions&) { return calc::make_tide_services(); });
  } else if (app.consume_subcommand("index")) {
    app.run_command(options::add_index_options, calc::run_index);
  } else if (app.consume_subcommand("query")) {
    // Reached in a rank that --hosts starts: "query" is not argv[1], so main() loads this module.
    run_query_command(app);
  } else if (app.consume_subcommand("split")) {
    app.run_command(options::add_split_options, print_calc_result, calc::make_calc_services);
  } else if (app.consume_subcommand("merge")) {
    app.run_command(options::add_merge_options, print_calc_result, calc::make_calc_services);
  } else if (app.consume_subcommand("view")) {
    run_view_command(app);
  } else {
    run_expression_command(app, app.consume_subcommand("zonal"));
  }
}

}  // namespace tessar::apps
