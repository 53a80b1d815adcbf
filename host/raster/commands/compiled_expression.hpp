// Evaluates an expression on arrays, files or both, into the caller's memory.
#pragma once

#include "raster/commands/inputs.hpp"
#include "raster/commands/progress_relay.hpp"
#include "raster/engine/arrays.hpp"
#include "raster/engine/calculation.hpp"

namespace tessar::calc {

/// Converts a NumPy type name to a cell format, "bool" to uint8. Throws UsageError if not numeric.
CellFormat parse_numpy_type(const std::string& name);
/// Returns NumPy's name for `format`, such as "float32".
std::string format_numpy_type(CellFormat format);

/// Describes one input array, without its cells.
struct ArrayInput {
  std::string name;
  CellFormat format;
  bool boolean = false;
  Index layers = 0;  ///< The number of layers of a stack, or 0 for a single layer.
  bool masked = false;
};

/// The memory layout of the layers of an array, or of its mask, which is non-zero at NoData cells.
struct LayerStrides {
  raster::StridedArray first_layer;
  Index layer_stride = 0;  ///< In bytes.
};

/// The array inputs of an expression on one grid. Their memory can change between evaluations.
class ArrayInputs {
 public:
  ArrayInputs(const Grid& grid, std::vector<ArrayInput> inputs);

  /// Adds the arrays to `options.inputs`, replacing any files with the same names.
  void bind_inputs(CalcOptions& options) const;

  /// Sets the memory of the inputs. `arrays` has the cells of each input, followed by its mask if
  /// it has one. They cover `extent` of the grid, and are on `device` if that is given.
  void set_arrays(std::span<const LayerStrides> arrays, const Window& extent,
                  std::optional<DeviceLocation> device = {}) const;

 private:
  std::vector<ArrayInput> inputs_;
  std::vector<std::shared_ptr<raster::ArraySource>> sources_;
};

/// An expression that is compiled once and evaluated into arrays. One thread at a time may call it.
class CompiledExpression {
 public:
  /// How the result marks NoData, in addition to NaN in floating-point cells.
  enum class NodataMode : std::uint8_t {
    automatic,  ///< With a mask, if it is an integer result that can contain NoData.
    mask,
    nan  ///< By conversion to floating point, if it can contain NoData.
  };

  CompiledExpression(CalcOptions options, NodataMode nodata_mode, Progress& progress,
                     runtime::GpuDriver driver = {});

  /// The type, shape and layers of the result, which are known before it is evaluated.
  struct ResultInfo {
    CellFormat format;
    bool boolean = false;
    bool masked = false;
    bool stack = false;
    bool uniform = false;  ///< Each layer is one number.
    Grid grid;
    std::vector<std::optional<Date>> dates;  ///< One for each layer.
    /// Each layer's band number in its input, from 1, or 0 if it has none.
    std::vector<int> layer_numbers;
    std::vector<const Band*> bands;       ///< The input band that each layer derives from, or null.
    std::vector<std::string> band_names;  ///< One for each layer, as in a file. May be "".
    std::vector<std::string> units;       ///< One for each layer. May be "".

    /// Result layer i depends only on layer i of each stack, and on single rasters. Any part of
    /// the stacks then gives that part of the result.
    bool is_layer_wise = false;

    /// The distance in cells over which a result cell depends on its neighbours. Empty if it may
    /// depend on any cell; such an expression can be evaluated only once on the host.
    std::optional<Shape> radius;

    bool reads_kernel_file = false;  ///< The weights of a convolution come from a file.
  };
  [[nodiscard]] const ResultInfo& get_result() const { return result_; }

  /// Computes the result into `cells` and, if it is masked, writes 1 into `mask` at NoData cells.
  /// Each buffer holds all layers contiguously. The buffers and the inputs are in host memory.
  void evaluate_into(std::byte* cells, std::byte* mask, Progress& progress);

  /// Compiles the expression for arrays on the GPU that the options select. Returns false if it
  /// needs a file or an operation that only the CPU has. It must precede any `evaluate_into`.
  [[nodiscard]] bool compile_for_gpu_arrays();

  /// Does what `evaluate_into` does with buffers and inputs on the GPU, any number of times, after
  /// `compile_for_gpu_arrays` has succeeded. The work is queued in the order of the `cudaStream_t`
  /// `stream`, and may be incomplete on return.
  void evaluate_on_gpu(std::byte* cells, std::byte* mask, std::uintptr_t stream,
                       Progress& progress);

 private:
  /// Compiles `script` and chooses the result's type and mask. Sets `result_` and `request_`.
  void choose_outputs(const expr::Script& script, NodataMode nodata_mode);

  /// Returns the format and the address of each output of `request_` in the caller's buffers.
  [[nodiscard]] std::vector<std::pair<CellFormat, std::byte*>> locate_outputs(
      std::byte* cells, std::byte* mask) const;

  CalcOptions options_;
  ProgressRelay relay_;
  ResultInfo result_;
  std::vector<expr::Script>
      scripts_;  ///< The expression, as `bind_script_inputs` has rewritten it.
  AlignedInputs aligned_inputs_;
  runtime::StageExecutor executor_;
  raster::Calculation calculation_;
  raster::PassRequest request_;
  std::optional<raster::Pass> pass_;
  std::unique_ptr<CellKernel> kernel_;
  std::unique_ptr<ResidentKernel> resident_kernel_;
};

}  // namespace tessar::calc
