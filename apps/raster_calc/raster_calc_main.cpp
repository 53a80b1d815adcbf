// The main function of raster-calc. It loads one of two modules, so that a query starts without
// loading GDAL and its many dependencies.
#include <cstdio>
#include <exception>
#include <string_view>

#include "apps/common/openblas.hpp"
#include "apps/raster_calc/entry.hpp"
#include "core/shared_library.hpp"

int main(int argc, char** argv) try {
  tessar::apps::disable_openblas_threads();
  const bool is_query = argc > 1 && std::string_view(argv[1]) == "query";
  return TESSAR_FUNCTION(tessar::SharedLibrary::load_module(is_query ? "query" : "calc"),
                         tessar_main)(argc, argv);
} catch (const std::exception& error) {
  // NOLINTNEXTLINE(modernize-use-std-print): std::print would enlarge the launcher
  std::fprintf(stderr, "raster-calc: error: %s\n", error.what());
  return 1;
}
