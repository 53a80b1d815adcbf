// The module `query`, which contains only that subcommand and does not link GDAL.
#include "apps/raster_calc/entry.hpp"

void tessar::apps::dispatch_raster_command(Application& app) {
  app.consume_subcommand("query");
  run_query_command(app);
}
