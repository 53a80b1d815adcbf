// The operations of a GPU on rasters that are resident in its memory, where they are used in place.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compute/plan.hpp"
#include "core/plane_view.hpp"
#include "kernels/regions/region_operation.hpp"
#include "kernels/statistics/formulas.hpp"

namespace tessar {

/// The message of the Error that Otsu's threshold throws if a cell is infinite.
inline constexpr const char* infinite_otsu_message =
    "global_otsu needs finite cells; clip(...) them";

/// The most cells of a raster that a `RegionStep` accepts, since it indexes them with an int.
inline constexpr Index max_region_cell_count = (Index{1} << 31) - 1024;

/// A plan, the arrays that it reads and the cells for which it is evaluated.
struct ResidentPass {
  Plan plan;
  std::vector<int> arrays;  ///< The index of each input among the job's arrays.
  Window area;
};

/// Computes statistics over all outputs of a pass, which are floats of one type with NaN for
/// NoData.
struct StatisticsStep {
  struct Request {
    statistics::Kind kind = statistics::Kind::mean;
    double percent = 0;
    int parameter = 0;  ///< The number of the `Op::parameter` that receives the statistic.
  };

  ResidentPass cells;
  bool is_integer = false;
  int bin_bits = 0;  ///< The bits of a bin's index in Otsu's method.
  std::vector<Request> requests;
};

/// Computes a zonal statistic or the patch sizes into one of the job's arrays.
struct RegionStep {
  regions::RegionOperation operation;
  /// Each has one floating-point output with NaN for NoData, and covers the entire raster.
  std::vector<ResidentPass> operands;
  CellType type = CellType::f64;  ///< The result's floating-point type.
  int array = 0;
};

/// Makes the job fail with `message` if the one uint8 cell of `is_violated` is not 0.
struct CheckStep {
  ResidentPass is_violated;
  std::string message;
};

/// The passes of an expression. Each step uses only the results of earlier ones.
struct ResidentJob {
  std::size_t parameter_count = 0;
  std::vector<std::variant<StatisticsStep, RegionStep, CheckStep>> steps;
  ResidentPass result;
};

/// A job compiled for one GPU. It must not outlive its device.
class ResidentKernel {
 public:
  virtual ~ResidentKernel() = default;

  /// Queues the job in the order of the `cudaStream_t` `stream`, and returns the counts of
  /// exceptional cells. It waits, once, only if the job counts exceptions or can fail.
  ///
  /// `arrays` start at the raster's first cell; those that a step computes are ignored. `outputs`
  /// start at the first cell of the result's area. Throws an Error if a check fails.
  virtual ExceptionCounts evaluate_job(std::span<const ConstPlaneView> arrays,
                                       std::span<const PlaneView> outputs,
                                       std::uintptr_t stream) = 0;
};

/// Compiles jobs for one GPU.
class ResidentKernels {
 public:
  virtual ~ResidentKernels() = default;

  /// Compiles `job`. Throws a DeviceError if the GPU cannot compile or load it.
  virtual std::unique_ptr<ResidentKernel> compile_job(const ResidentJob& job) = 0;
};

}  // namespace tessar
