// Copies a strided matrix into an `Array`.
#include "io/arrays/array_view.hpp"

#include <cstring>
#include <vector>

#include "core/parallel.hpp"

namespace tessar::io {
namespace {

/// Presents a matrix in the caller's memory as a file with one unnamed variable.
class ArrayViewReader final : public ArrayReader {
 public:
  explicit ArrayViewReader(const ArrayView& array) : view_(array) {}

  std::vector<Variable> list_variables() override {
    const bool real = view_.type == ArrayView::Type::float64;
    return {{"",
             view_.layer_count == 1
                 ? std::vector{view_.shape.rows, view_.shape.columns}
                 : std::vector{view_.layer_count, view_.shape.rows, view_.shape.columns},
             real ? Variable::Kind::real : Variable::Kind::complex}};
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    Array array(variable, view_.layer_count == 1 &&
                              std::abs(view_.row_stride) < std::abs(view_.column_stride));
    using enum ArrayView::Type;
    if (view_.type == float64) copy_cells<double>(array.real, array.transposed);
    if (view_.type == complex64) copy_cells<Sample>(array.complex, array.transposed);
    if (view_.type == complex128) copy_cells<std::complex<double>>(array.complex, array.transposed);
    return array;
  }

 private:
  /// Converts the view's cells from `From` into `matrix`, transposing them if `column_major`.
  template <class From, class To>
  void copy_cells(Matrix<To>& matrix, bool column_major) const {
    const Index outer_stride = column_major ? view_.column_stride : view_.row_stride;
    const Index inner_stride = column_major ? view_.row_stride : view_.column_stride;
    const Shape shape = column_major ? view_.shape.swap_axes() : view_.shape;
    for_each_index(view_.layer_count * shape.rows, shape.columns, [&](Index line) {
      const std::byte* next =
          view_.cells + line / shape.rows * view_.layer_stride + line % shape.rows * outer_stride;
      for (To& cell : matrix.get_cells().subspan(line * shape.columns, shape.columns)) {
        From value{};
        std::memcpy(&value, next, sizeof value);
        cell = static_cast<To>(value);
        next += inner_stride;
      }
    });
  }

  ArrayView view_;
};

}  // namespace

std::unique_ptr<ArrayReader> open_array_view(const ArrayView& array) {
  return std::make_unique<ArrayViewReader>(array);
}

}  // namespace tessar::io
