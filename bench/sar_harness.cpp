#include "bench/sar_harness.hpp"

#include <algorithm>
#include <cmath>

#include "core/shared_library.hpp"
#include "io/arrays/array_file.hpp"

namespace tessar::bench {

Result measure_imaging(const BenchContext& bench, const Arguments& options) {
  const auto report_file = bench.directory / "report.json";
  Arguments command{get_program_directory() / "sar-cs-image", bench.directory / "echo.npy"};
  command.insert(command.end(), {"--quiet", "--overwrite", "-o", bench.directory / "image.npy",
                                 "--report", report_file});
  command.append_range(options);
  Result result{.compute_seconds = HUGE_VAL};
  result.command_seconds = measure_best_time([&] {
    const double seconds = run_program(command);
    const Json report = read_json(report_file);
    result.compute_seconds =
        std::min(result.compute_seconds, report["seconds"]["compute"].get<double>());
    result.peak_bytes = report["peak_memory"];
    return seconds;
  });
  return result;
}

ComplexMatrix read_last_image(const BenchContext& bench) {
  return io::read_array(bench.directory / "image.npy", io::ArrayKind::matrix, {})
      .to_complex_matrix();
}

}  // namespace tessar::bench
