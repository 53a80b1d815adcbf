// Tessar's commands as functions. They may be called from several threads at once.
//
// They throw UsageError, IoError, OutOfMemoryError or DeviceError, and a plain std::runtime_error
// if a result cannot be computed from valid input, such as after an integer overflow.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace tessar::api {

/// Returns NumPy's name for the type `T`, such as "float32".
template <class T>
std::string type_name() {
  constexpr bool complex =
      std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
  static_assert(complex || (std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8));
  std::string name = complex                       ? "complex"
                     : std::is_floating_point_v<T> ? "float"
                     : std::is_signed_v<T>         ? "int"
                                                   : "uint";
  return name += std::to_string(8 * sizeof(T));
}

/// A non-owning view of contiguous cells, ordered by layer, then row, then column.
struct Array {
  template <class T>
  Array(const T* first, std::int64_t height, std::int64_t width, std::int64_t depth = 0)
      : cells(first), type(type_name<T>()), rows(height), columns(width), layers(depth) {}

  const void* cells;
  std::string type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t layers;  ///< 0 for a single raster, as opposed to a stack of one layer.
};

/// An array, or a path in any form that the command accepts.
using Input = std::variant<Array, std::string>;

/// Options in the syntax of the command line, such as {"--like", "red"}.
using Options = std::vector<std::string>;

/// Owns the cells that a function returns, in the order of an `Array`.
struct Result {
  std::string type;  ///< See `type_name`.
  std::int64_t layers = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::shared_ptr<std::byte> bytes;
  std::vector<std::uint8_t> gaps;  ///< 1 for each NoData cell. Empty if NaN marks all of them.
  std::optional<std::array<double, 6>> transform;  ///< GDAL's geotransform.
  std::string crs;                                 ///< As WKT.
  std::string text;                                ///< With -o, what raster-calc would print.
  std::vector<std::string> warnings;

  /// Returns the cells. Throws std::invalid_argument unless their type is `T`.
  template <class T>
  [[nodiscard]] std::span<const T> cells() const {
    if (type != type_name<T>()) throw std::invalid_argument("the cells have the type " + type);
    return {reinterpret_cast<const T*>(bytes.get()),
            static_cast<std::size_t>(layers * rows * columns)};
  }
};

/// The stopping criteria of OMP for each signal. With neither, it selects a tenth of the atoms.
struct Limits {
  std::optional<std::int64_t> atoms = std::nullopt;  ///< The maximum number of atoms.
  std::optional<double> tolerance = std::nullopt;    ///< The squared residual norm to stop at.
};

#pragma GCC visibility push(default)

/// The expression or an option is invalid, or does not fit the input.
struct UsageError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// A file cannot be opened, read, decoded or written.
struct IoError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The job needs more host memory than --memory allows. A failed allocation is a std::bad_alloc.
struct OutOfMemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The requested GPU is unavailable or has failed. The same call may succeed with --device cpu.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Evaluates `expression` as raster-calc does. `inputs` maps its variable names to rasters; all
/// arrays must have the same rows and columns. With -o, the cells are written and not returned.
Result calc(const std::string& expression, const std::map<std::string, Input>& inputs,
            const Options& options = {});

/// Forms an image as sar-cs-image does. An array `echo` is complex, with a row for each burst.
/// The result is complex64, with a layer for each frame.
Result image(const Input& echo, const Options& options = {});

/// Simulates an echo as `sar-cs-image simulate` does. The result is complex64.
Result simulate(const Options& options = {});

/// Runs orthogonal matching pursuit. Each atom and each signal is a row, and both arrays have the
/// same floating-point or complex type. The result has a row of amplitudes for each signal.
/// `options` may contain --device, --threads and --memory.
Result omp(const Array& atoms, const Array& signals, const Limits& limits = {},
           const Options& options = {});

#pragma GCC visibility pop

}  // namespace tessar::api
