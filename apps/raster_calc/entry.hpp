// The entry point that raster-calc's two loadable modules, `calc` and `query`, share.
#pragma once

#include "apps/common/application.hpp"

namespace tessar::apps {

/// Runs the subcommand that the arguments name. Each module has its own definition.
void dispatch_raster_command(Application& app);

void run_query_command(Application& app);

}  // namespace tessar::apps

/// The module's main function, which raster-calc's main() calls after loading the module.
extern "C" int tessar_main(int argc, char** argv);
