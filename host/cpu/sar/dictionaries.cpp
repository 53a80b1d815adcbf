#include "cpu/sar/dictionaries.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"

namespace tessar::cpu {
namespace {

/// Returns the first row of each distinct mask, and for each row the index of its mask in that
/// list. An empty row gets index 0, since any mask serves a zero signal.
std::pair<std::vector<Index>, std::vector<int>> find_distinct_masks(const Mask& masks) {
  const std::string empty(masks.get_column_count(), '\0');
  std::unordered_map<std::string_view, int> index_by_mask;
  std::vector<Index> first_rows;
  std::vector<int> mask_indices(masks.get_row_count());
  for (Index row = 0; row < masks.get_row_count(); ++row) {
    const std::string_view mask(reinterpret_cast<const char*>(masks.get_row(row).data()),
                                empty.size());
    if (mask == empty) continue;
    const auto [entry, is_new] =
        index_by_mask.try_emplace(mask, static_cast<int>(first_rows.size()));
    if (is_new) first_rows.push_back(row);
    mask_indices[row] = entry->second;
  }
  if (first_rows.empty()) first_rows.push_back(0);
  return {first_rows, mask_indices};
}

}  // namespace

Dictionary make_fourier_dictionary(const Mask& masks) {
  const Index size = masks.get_column_count();
  auto [first_rows, mask_indices] = find_distinct_masks(masks);
  const Index count = std::ssize(first_rows);
  Dictionary dictionary;
  dictionary.size = static_cast<int>(size);
  if (count > 1) dictionary.mask_of_signal = std::move(mask_indices);

  ComplexMatrix columns({count, size});
  for (Index mask = 0; mask < count; ++mask) {
    const auto kept = masks.get_row(first_rows[mask]);
    const auto samples = size - std::ranges::count(kept, 0);
    const double inverse_samples = samples > 0 ? 1.0 / static_cast<double>(samples) : 0;
    const auto weight = static_cast<float>(static_cast<double>(size) * inverse_samples);
    dictionary.samples.push_back(static_cast<int>(samples));
    dictionary.inverse_norms.push_back(static_cast<float>(std::sqrt(inverse_samples)));
    std::ranges::transform(kept, columns.get_row(mask).begin(),
                           [weight](std::uint8_t flag) { return flag != 0 ? weight : 0.0F; });
  }
  transform_rows(columns, Direction::inverse);

  dictionary.gram = ComplexMatrix({count, 2 * size});
  for_each_row(columns.get_shape(), [&](Index mask) {
    columns(mask, 0) = 1;
    std::ranges::copy(columns.get_row(mask), &dictionary.gram(mask, 0));
    std::ranges::copy(columns.get_row(mask), &dictionary.gram(mask, size));
  });
  return dictionary;
}

Dictionary make_dense_dictionary(ComplexMatrix atoms) {
  Dictionary dictionary;
  dictionary.size = static_cast<int>(atoms.get_row_count());
  dictionary.samples = {static_cast<int>(atoms.get_column_count())};
  dictionary.inverse_norms.resize(atoms.get_row_count());
  for_each_row(atoms.get_shape(), [&](Index atom) {
    const double energy = compute_energy(atoms.get_row(atom));
    const auto inverse_norm = static_cast<float>(energy > 0 ? 1 / std::sqrt(energy) : 0);
    dictionary.inverse_norms[atom] = inverse_norm;
    for (Sample& cell : atoms.get_row(atom)) cell *= inverse_norm;
  });
  dictionary.atoms = std::move(atoms);
  return dictionary;
}

}  // namespace tessar::cpu
