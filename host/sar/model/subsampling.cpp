// Subsamples an echo and adds noise, reproducibly, for experiments.
#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "core/error.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

/// Returns generator `stream` of `seed`. Separate streams make results independent of the threads.
std::mt19937_64 make_random_stream(std::uint64_t seed, std::uint64_t stream) {
  std::seed_seq seed_sequence{seed & 0xFFFFFFFFU, seed >> 32U, stream};
  return std::mt19937_64(seed_sequence);
}

/// Returns a mask of `count` lines, chosen at random among those flagged in `in_use`.
Mask choose_random_lines(const Mask& in_use, Index count, std::string_view line_name,
                         std::mt19937_64 rng) {
  std::vector<Index> lines;
  for (Index line = 0; line < in_use.get_column_count(); ++line) {
    if (in_use(0, line) != 0) lines.push_back(line);
  }
  if (count < 1 || count > std::ssize(lines)) {
    throw UsageError("{} asks for {} {}, and the echo has {}; give bursts first",
                     option_reference("keep"), count, line_name, lines.size());
  }
  std::ranges::shuffle(lines, rng);
  Mask chosen(in_use.get_shape());
  for (const Index line : std::span(lines).first(count)) chosen(0, line) = 1;
  return chosen;
}

}  // namespace

void subsample_echo(Echo& echo, Shape kept, std::uint64_t seed) {
  const Mask bursts = choose_random_lines(find_measured_rows(echo.measured), kept.rows, "bursts",
                                          make_random_stream(seed, 0));
  const Mask frequencies = choose_random_lines(find_measured_columns(echo.measured), kept.columns,
                                               "frequencies", make_random_stream(seed, 1));
  Mask mask = echo.measured.clone();
  clear_unflagged_lines(mask, bursts, frequencies);
  apply_mask(echo, mask);
}

void add_noise(Echo& echo, double snr_db, std::uint64_t seed) {
  const double power =
      compute_energy(echo.samples) / static_cast<double>(count_nonzero(echo.measured));
  const auto deviation = static_cast<float>(std::sqrt(power / 2) * std::pow(10, -snr_db / 20));
  if (!std::isfinite(deviation * static_cast<float>(max_dimension))) {
    throw UsageError("{} makes the noise too large for float32",
                     option_reference("snr", fmt::to_string(snr_db)));
  }
  for_each_row(echo.samples.get_shape(), [&](Index row) {
    auto rng = make_random_stream(seed, 2 + row);
    std::normal_distribution<float> normal;
    for (Index column = 0; column < echo.samples.get_column_count(); ++column) {
      const Sample noise{normal(rng), normal(rng)};
      if (echo.measured(row, column) != 0) echo.samples(row, column) += noise * deviation;
    }
  });
}

}  // namespace tessar::sar
