// Parses subscripts, and copies strided slices of arrays.
#include "io/arrays/array_slices.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace tessar::io {
namespace {

/// Parses one subscript for a dimension of `length`. `base` is the first index, 0 or 1.
IndexRange parse_subscript(std::string_view text, Index length, Index base) {
  const auto parse_index = [&](std::string_view part, Index default_index) {
    if (part.empty()) return default_index;
    if (part == "end") return length;
    Index index = 0;
    const auto [end, error] = std::from_chars(part.begin(), part.end(), index);
    if (error != std::errc{} || end != part.end() || index < -length || index > length) {
      return Index{-1};
    }
    return index < 0 && base == 0 ? index + length : index;
  };
  const std::size_t colon = text.find(':');
  const Index first = parse_index(text.substr(0, colon), base) - base;
  const Index end =
      colon == std::string_view::npos ? first + 1 : parse_index(text.substr(colon + 1), length);
  if (text.empty() || first < 0 || end <= first || end > length) {
    throw UsageError("the subscript '{}' is not ':', nor an index or a range within {} to {}", text,
                     base, length - 1 + base);
  }
  return {first, end - first};
}

/// Copies `ranges` of `source`, whose dimensions have `strides` in cells, to `target`.
template <class T>
void copy_strided_cells(const Matrix<T>& source, std::span<const Index> strides,
                        std::span<const IndexRange> ranges, Matrix<T>& target) {
  Index inner_axis = std::ssize(ranges) - 1;
  while (inner_axis > 0 && ranges[inner_axis].count == 1) --inner_axis;
  const Index line_length = ranges[inner_axis].count;
  for_each_index(std::ssize(target.get_cells()) / line_length, line_length, [&](Index line) {
    Index offset = 0;
    for (Index axis = std::ssize(ranges) - 1, rest = line * line_length; axis >= 0; --axis) {
      offset += (ranges[axis].first + rest % ranges[axis].count) * strides[axis];
      rest /= ranges[axis].count;
    }
    for (Index i = 0; i < line_length; ++i) {
      target.data()[line * line_length + i] = source.data()[offset + i * strides[inner_axis]];
    }
  });
}

}  // namespace

std::size_t find_subscripts(std::string_view text) {
  if (!text.ends_with(')') && !text.ends_with(']')) return text.size();
  return std::min(text.size(), text.rfind(text.ends_with(')') ? '(' : '['));
}

Variable slice_variable(Variable variable, std::string_view subscripts) {
  std::string list(subscripts.substr(1, subscripts.size() - 2));
  std::erase(list, ' ');
  if (std::ranges::count(list, ',') + 1 != std::ssize(variable.dimensions) || list.empty()) {
    throw UsageError("{} needs {} subscripts, but {} was given", variable.format_summary(),
                     variable.dimensions.size(), subscripts);
  }
  std::vector<Index> dimensions;
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view text(part);
    variable.slice.push_back(parse_subscript(text, variable.dimensions[variable.slice.size()],
                                             subscripts.starts_with('(') ? 1 : 0));
    if (text.contains(':')) dimensions.push_back(variable.slice.back().count);
  }
  variable.dimensions = dimensions;
  return variable;
}

Array copy_slice(const Array& array, const Variable& stored, const Variable& selection) {
  const Index rank = std::ssize(stored.dimensions);
  std::vector<Index> strides(rank);
  for (Index i = 0, stride = 1; i < rank; ++i) {
    const Index axis = array.transposed ? i : rank - 1 - i;
    strides[axis] = stride;
    stride *= stored.dimensions[axis];
  }
  std::vector<IndexRange> ranges = selection.slice;
  if (ranges.empty()) {
    for (const Index length : stored.dimensions) ranges.push_back({0, length});
  }
  Array result(selection, false);
  if (result.real.empty()) {
    copy_strided_cells(array.complex, strides, ranges, result.complex);
  } else {
    copy_strided_cells(array.real, strides, ranges, result.real);
  }
  return result;
}

}  // namespace tessar::io
