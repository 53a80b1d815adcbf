// The CPU's storage of profiles, and the vector arithmetic that the other steps share.
//
// The *_inl.hpp files of this directory have no include guards or includes: cpu_projection.cpp
// includes them inside each instruction set's namespace.

namespace hn = hwy::HWY_NAMESPACE;
using Scalar = float;

#include "cpu/simd/arithmetic_inl.hpp"

TESSAR_INLINE Real compute_square_root(Real value) { return hn::Sqrt(value); }
TESSAR_INLINE Real negate_if_odd(Real value, Real bits) {
  const auto sign = hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<Tag>{}, bits));
  return hn::Xor(value, hn::BitCast(Tag{}, sign));
}

#include "kernels/projection/pixel_steps_inl.hpp"

using projection::Antennas;
using projection::IndexRange;
using projection::Model;
using projection::Point;
using projection::ProfileSet;
using projection::range_tap_count;
using projection::Resampling;

TESSAR_INLINE Real load_real(const float* values) { return hn::LoadU(Tag{}, values); }
TESSAR_INLINE void store_real(Real value, float* values) { hn::StoreU(value, Tag{}, values); }

/// One profile. Its real parts are followed by its imaginary parts.
struct Profile {
  float* re;
  float* im;

  [[nodiscard]] TESSAR_INLINE Complex load_bins(int bin) const {
    return {load_real(re + bin), load_real(im + bin)};
  }
  TESSAR_INLINE void store_bins(int bin, Complex value) const {
    store_real(value.re, re + bin);
    store_real(value.im, im + bin);
  }
};

/// A set of profiles with its memory, which may be read up to `padding` floats past its end.
struct Profiles {
  static constexpr int padding = 64;

  ProfileSet set;
  float* values;

  [[nodiscard]] Profile get_profile(int node, int pulse) const {
    float* re = values + 2 * set.get_offset(node, pulse);
    return {re, re + set.bin_count};
  }

  void clear_profiles(int node, IndexRange pulses) const {
    std::fill(get_profile(node, pulses.first).re, get_profile(node, pulses.end).re, 0.0F);
  }
};

/// The number of pulses or samples whose scalar constants are computed in one vectorized loop.
constexpr int chunk_size = 32;

/// Writes the resampling at `to` of the profiles of a node at `from`, for up to `chunk_size`
/// pulses.
void compute_resamplings(const Model& shared_model, std::span<const Antennas> pulses, Point from,
                         Point to, int origin_bin, std::array<Resampling, chunk_size>& results) {
  const Model model = shared_model;  // A local copy cannot alias the results.
  std::array<double, chunk_size> paths{};
  for (int antenna = 0; antenna < model.antenna_count; ++antenna) {
    for (std::size_t index = 0; index < pulses.size(); ++index) {
      paths[index] += projection::compute_range_change(pulses[index][antenna], from, to);
    }
  }
  for (std::size_t index = 0; index < pulses.size(); ++index) {
    results[index] = projection::resample_at_path(model, paths[index], origin_bin);
  }
}

/// Calls `visit(pulses, resamplings)` for chunks of `pulses`; see `compute_resamplings`.
template <class Visit>
void for_each_resampling_chunk(const Model& model, const ProjectionLevel& level, IndexRange pulses,
                               Point from, Point to, int origin_bin, const Visit& visit) {
  std::array<Resampling, chunk_size> resamplings;
  for (int first = pulses.first; first < pulses.end; first += chunk_size) {
    const IndexRange chunk{first, std::min(first + chunk_size, pulses.end)};
    compute_resamplings(model, std::span(level.pulses).subspan(first, chunk.size()), from, to,
                        origin_bin, resamplings);
    visit(chunk, resamplings);
  }
}
