#include "apps/raster_calc/entry.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "options/catalogue/query_options.hpp"

void tessar::apps::run_query_command(Application& app) {
  app.run_command(
      options::add_query_options,
      [](const auto&... arguments) { print_output(catalogue::run_query(arguments...).text); },
      +[](const catalogue::QueryOptions&) { return catalogue::make_query_services(); });
}

extern "C" [[gnu::visibility("default")]] int tessar_main(int argc, char** argv) {
  // GDAL may load OpenBLAS, whose threads spin on every core for their first 0.1 s.
  if (void* stop_blas_threads = dlsym(RTLD_DEFAULT, "blas_thread_shutdown_")) {
    reinterpret_cast<int (*)()>(stop_blas_threads)();
  }
  tessar::apps::Application app("raster-calc", argc, argv);
  // Every file is closed by now, so the destructors of GDAL's many libraries would only cost time.
  std::quick_exit(app.run_main(tessar::apps::dispatch_raster_command));
}
