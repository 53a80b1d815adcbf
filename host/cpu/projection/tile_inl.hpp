// Back-projects a node's profiles onto one tile, and the adjoint.
//
// For each pulse, the bins that the tile spans become a table of polynomials. A patch spans few
// bins, so each coefficient is one unaligned load and one permutation, without a gather.

using ImageView = projection::WindowView<Sample>;
using ConstImageView = projection::WindowView<const Sample>;

/// Returns for each lane the one of `WindowSize` `entries` that the low bits of `indices` select.
template <int WindowSize>
TESSAR_INLINE Real permute_entries(const float* entries, Real indices) {
#if HWY_TARGET == HWY_AVX2
  const __m256i bits = _mm256_castps_si256(indices.raw);
  if constexpr (WindowSize < lanes) {
    // The broadcast needs no alignment.
    const __m256 values = _mm256_broadcast_ps(reinterpret_cast<const __m128*>(entries));
    return Real{_mm256_permutevar_ps(values, bits)};
  } else {
    __m256 values = _mm256_loadu_ps(entries);
    asm("" : "+x"(values));  // Zen 3 permutes a register faster than a memory operand.
    return Real{_mm256_permutevar8x32_ps(values, bits)};
  }
#else
  using Indices = decltype(hn::IndicesFromVec(Tag{}, hn::Zero(hn::RebindToSigned<Tag>{})));
  return hn::TableLookupLanes(load_real(entries), std::bit_cast<Indices>(indices));
#endif
}

/// Projects between one tile at a time and the profiles of its node. It needs about 250 KiB.
class TileProjector {
 public:
  TileProjector(const ProjectionPlan& plan, SurfaceView surface)
      : model_(plan.model), level_(plan.levels.back()), geometry_(plan.model, surface) {}

  /// Adds the back-projection of all pulses of `leaves` to the pixels of `tile`.
  void add_to_image(const Profiles& leaves, const projection::Tile& tile, ImageView image) {
    const IndexRange pulses = leaves.set.pulses;
    geometry_.load_tile(tile, std::span(level_.pulses).subspan(pulses.first, pulses.size()));
    if (!can_use_tables()) return add_to_pixels(leaves, image);
    std::ranges::fill(values_re_, 0.0F);
    std::ranges::fill(values_im_, 0.0F);
    for_each_pulse(pulses, [&]<int Degree>(int pulse, const TilePulse& choices) {
      add_pulse<Degree>(leaves, pulse, choices);
    });
    geometry_.for_each_pixel([&](int slot, int row, int column) {
      image(row, column) += Sample(values_re_[slot], values_im_[slot]);
    });
  }

  /// Adds the adjoint to the profiles of `pulses`.
  void sample_image(const Profiles& leaves, IndexRange pulses, const projection::Tile& tile,
                    ConstImageView image) {
    geometry_.load_tile(tile, level_.pulses);
    if (!can_use_tables()) return sample_pixels(leaves, pulses, image);
    std::ranges::fill(values_re_, 0.0F);
    std::ranges::fill(values_im_, 0.0F);
    geometry_.for_each_pixel([&](int slot, int row, int column) {
      values_re_[slot] = image(row, column).real();
      values_im_[slot] = image(row, column).imag();
    });
    for_each_pulse(pulses, [&]<int Degree>(int pulse, const TilePulse& choices) {
      sample_pulse<Degree>(leaves, pulse, choices);
    });
  }

 private:
  using IntTag = hn::RebindToSigned<Tag>;

  static constexpr int max_table_bins = 2048;
  static constexpr int table_padding = 32;
  /// The distance between a table's coefficients, which puts them in different cache sets.
  static constexpr int table_stride = max_table_bins + 2 * table_padding + 48;
  static constexpr int max_term_count = projection::max_table_degree + 1;

  /// Calls `visit<degree>(pulse, choices)` for each of `pulses`. The choices for several pulses
  /// are computed together, so that their square roots and divisions overlap.
  template <class Visit>
  void for_each_pulse(IndexRange pulses, const Visit& visit) const {
    static_assert(projection::min_table_degree == 2 && projection::max_table_degree == 4);
    std::array<TilePulse, chunk_size> choices;
    for (int first = pulses.first; first < pulses.end; first += chunk_size) {
      const int count = std::min(chunk_size, pulses.end - first);
      for (int index = 0; index < count; ++index) {
        choices[index] =
            geometry_.plan_pulse(level_.pulses[first + index], get_node_center(), level_.bin_count);
      }
      for (int index = 0; index < count; ++index) {
        if (model_.table_degree == 2) {
          visit.template operator()<2>(first + index, choices[index]);
        } else if (model_.table_degree == 3) {
          visit.template operator()<3>(first + index, choices[index]);
        } else {
          visit.template operator()<4>(first + index, choices[index]);
        }
      }
    }
  }

  [[nodiscard]] bool can_use_tables() const {
    const double radius = projection::compute_length(geometry_.get_tile().bounds.extent);
    return geometry_.is_precise() &&
           2 * radius * model_.antenna_count * model_.bins_per_meter + 8 < max_table_bins;
  }

  [[nodiscard]] Point get_node_center() const {
    return level_.nodes[geometry_.get_tile().node].center;
  }

  HWY_NOINLINE void compute_paths(int pulse, const TilePulse& choices) {
    geometry_.compute_paths(level_.pulses[pulse], get_node_center(), level_.bin_count, choices,
                            paths_);
  }

  [[nodiscard]] Profile get_table_term(int term) {
    float* re = &table_[2 * term * table_stride + table_padding];
    return {re, re + table_stride};
  }

  template <int Degree>
  void add_pulse(const Profiles& leaves, int pulse, const TilePulse& choices) {
    const IndexRange bins = choices.table_bins;
    const int node = geometry_.get_tile().node;
    const Profile profile = leaves.get_profile(node, pulse);
    // Tiles read a short part of each profile, which the hardware's prefetcher does not predict.
    const Profile later = leaves.get_profile(node, std::min(pulse + 2, leaves.set.pulses.end - 1));
    for (int bin = bins.first; bin < bins.end + 16; bin += 16) {
      __builtin_prefetch(later.re + bin, 0, 2);
      __builtin_prefetch(later.im + bin, 0, 2);
    }
    build_table<Degree>(profile, bins);
    compute_paths(pulse, choices);
    if (choices.window == 0) return add_cells<Degree, 0>();
    if constexpr (can_permute) {
      find_patch_windows(choices.window);
      choices.window == lanes ? add_cells<Degree, lanes>() : add_cells<Degree, narrow_window>();
    }
  }

  template <int Degree>
  HWY_NOINLINE void build_table(Profile profile, IndexRange bins) {
    for (int bin = bins.first; bin < bins.end; bin += lanes) {
      std::array<Complex, range_tap_count> neighbors;
      TESSAR_UNROLL
      for (int tap = 0; tap < range_tap_count; ++tap) {
        neighbors[tap] = profile.load_bins(bin - projection::leading_tap_count + tap);
      }
      const auto entry = compute_table_entry<Degree>(model_, neighbors);
      TESSAR_UNROLL
      for (int term = 0; term <= Degree; ++term) {
        get_table_term(term).store_bins(bin - bins.first, entry[term]);
      }
    }
  }

  /// Finds the `window` table entries around each patch's centre.
  void find_patch_windows(int window) {
    const Real bins_per_meter = splat(static_cast<float>(model_.bins_per_meter));
    const int cell_count = geometry_.get_cell_count();
    for (int cell = 0; cell < cell_count; ++cell) {
      const Real offset = splat(paths_.cell_offsets[cell] - static_cast<float>(window - 1) / 2);
      const Real first =
          multiply_add(load_real(&paths_.patches[cell * lanes]), bins_per_meter, offset) +
          splat(rounding_offset);
      hn::StoreU(extract_integer(first) + hn::Set(IntTag{}, paths_.cell_bins[cell]), IntTag{},
                 &window_starts_[cell * lanes]);
      store_real(splat(2 * rounding_offset) - first, &window_rounding_[cell * lanes]);
    }
  }

  /// Adds the table's values, with their carrier phase, to the pixels. `WindowSize` is as
  /// `TilePulse::window`.
  template <int Degree, int WindowSize>
  HWY_NOINLINE void add_cells() {
    const Real bins_per_meter = splat(static_cast<float>(model_.bins_per_meter));
    const Real cycles_per_meter = splat(static_cast<float>(model_.cycles_per_meter));
    const float* table = get_table_term(0).re;
    const int cell_count = geometry_.get_cell_count();
    for (int cell = 0; cell < cell_count; ++cell) {
      const Real cell_offset = splat(paths_.cell_offsets[cell]);
      const Real cell_cycles = splat(paths_.cell_cycles[cell]);
      for (int patch = 0; patch < cell_patches; ++patch) {
        const int slot = cell * cell_slots + patch * lanes;
        const Real path = load_real(&paths_.pixels[slot]);
        const Real position = multiply_add(path, bins_per_meter, cell_offset);
        const Real rounding =
            splat(WindowSize > 0 ? window_rounding_[cell * lanes + patch] : rounding_offset);
        const Real rounded = position + rounding;
        const float* window = table + (WindowSize > 0 ? window_starts_[cell * lanes + patch]
                                                      : paths_.cell_bins[cell]);
        const TableLookup<WindowSize> lookup{window, rounded};
        const Complex value = evaluate_table_entry<Degree>(lookup, position - (rounded - rounding));
        const Profile sums{values_re_.data(), values_im_.data()};
        const Complex carrier = compute_carrier(multiply_add(path, cycles_per_meter, cell_cycles));
        sums.store_bins(slot, add_product(sums.load_bins(slot), value, carrier));
      }
    }
  }

  /// Returns the integer that adding `rounding_offset` has left in `rounded`.
  static TESSAR_INLINE hn::Vec<IntTag> extract_integer(Real rounded) {
    return hn::BitCast(IntTag{}, rounded) - hn::BitCast(IntTag{}, splat(rounding_offset));
  }

  /// Loads one term of the table entries at the indices in `rounded`, counted from `window`.
  template <int WindowSize>
  struct TableLookup {
    const float* window;
    Real rounded;

    [[nodiscard]] TESSAR_INLINE Real look_up(const float* entries) const {
      if constexpr (WindowSize == 0) {
        return hn::GatherIndex(Tag{}, entries, extract_integer(rounded));
      } else {
        return permute_entries<WindowSize>(entries, rounded);
      }
    }
    TESSAR_INLINE Complex operator()(int term) const {
      return {look_up(window + 2 * term * table_stride),
              look_up(window + (2 * term + 1) * table_stride)};
    }
  };

  template <int Degree>
  void sample_pulse(const Profiles& leaves, int pulse, const TilePulse& choices) {
    const IndexRange bins = choices.table_bins;
    compute_paths(pulse, choices);
    demodulate_pixels();
    std::fill_n(moments_.begin(), bins.size(), Moments{});
    const int cell_count = geometry_.get_cell_count();
    // Consecutive iterations take different cells, so that they seldom add to the same entry.
    for (int first_slot = 0; first_slot < cell_slots; ++first_slot) {
      for (int slot = first_slot; slot < cell_count * cell_slots; slot += cell_slots) {
        add_moments<Degree>(slot);
      }
    }
    add_moments_to_profile<Degree>(bins, leaves.get_profile(geometry_.get_tile().node, pulse));
  }

  /// Writes each pixel's table index, its offset, and its value without the carrier phase.
  void demodulate_pixels() {
    const Real bins_per_meter = splat(static_cast<float>(model_.bins_per_meter));
    const Real cycles_per_meter = splat(static_cast<float>(model_.cycles_per_meter));
    const Profile values{values_re_.data(), values_im_.data()};
    const int slot_count = geometry_.get_cell_count() * cell_slots;
    for (int slot = 0; slot < slot_count; slot += lanes) {
      const int cell = slot / cell_slots;
      const Real path = load_real(&paths_.pixels[slot]);
      const Real position = multiply_add(path, bins_per_meter, splat(paths_.cell_offsets[cell]));
      const Real rounded = position + splat(rounding_offset);
      const Real offset = position - (rounded - splat(rounding_offset));
      const Complex value = multiply_conjugate(
          compute_carrier(multiply_add(path, cycles_per_meter, splat(paths_.cell_cycles[cell]))),
          values.load_bins(slot));
      hn::StoreU(extract_integer(rounded) + hn::Set(IntTag{}, paths_.cell_bins[cell]), IntTag{},
                 &pixel_bins_[slot]);
      hn::StoreInterleaved4(value.re, value.im, value.re * offset, value.im * offset, Tag{},
                            &first_moments_[4 * slot]);
      store_real(offset * offset, &paths_.pixels[slot]);
    }
  }

  /// Adds a pixel's value times each power of its offset to its table entry.
  template <int Degree>
  TESSAR_INLINE void add_moments(int slot) {
    const hn::CappedTag<float, 4> tag;
    float* sums = moments_[pixel_bins_[slot]].data();
    const auto squared_offset = hn::Set(tag, paths_.pixels[slot]);
    for (std::size_t lane = 0; lane < 4; lane += hn::Lanes(tag)) {
      auto terms = hn::LoadU(tag, &first_moments_[4 * slot + lane]);
      TESSAR_UNROLL
      for (int term = 0; term <= Degree; term += 2) {
        float* sum = sums + 2 * term + lane;
        hn::StoreU(hn::LoadU(tag, sum) + terms, tag, sum);
        terms = terms * squared_offset;
      }
    }
  }

  /// The adjoint of `build_table`.
  template <int Degree>
  void add_moments_to_profile(IndexRange bins, Profile profile) {
    const int count = bins.size();
    for (int part = 0; part < 2 * (Degree + 1); ++part) {
      float* column = &table_[part * table_stride + table_padding];
      for (int bin = 0; bin < count; ++bin) column[bin] = moments_[bin][part];
      std::fill_n(column + count, range_tap_count, 0.0F);
    }
    const auto taps = model_.table_taps;
    for (int part = 0; part < 2; ++part) {
      const float* columns = &table_[part * table_stride + table_padding];
      float* target =
          (part == 0 ? profile.re : profile.im) + bins.first - projection::leading_tap_count;
      TESSAR_INDEPENDENT
      for (int bin = 0; bin < count + range_tap_count - 1; ++bin) {
        float sum = target[bin];
        TESSAR_UNROLL
        for (int term = 0; term <= Degree; ++term) {
          TESSAR_UNROLL
          for (int tap = 0; tap < range_tap_count; ++tap) {
            sum += taps[term][tap] * columns[2 * term * table_stride + bin - tap];
          }
        }
        target[bin] = sum;
      }
    }
  }

  /// Calls `visit(row, column, profile, resampling)` for each pixel and each of `pulses`, with
  /// ranges in float64.
  template <class Visit>
  void for_each_resampling(const Profiles& leaves, IndexRange pulses, const Visit& visit) const {
    const int node = geometry_.get_tile().node;
    geometry_.for_each_pixel([&](int /*slot*/, int row, int column) {
      for_each_resampling_chunk(
          model_, level_, pulses, get_node_center(), geometry_.locate_image_pixel(row, column),
          level_.bin_count / 2, [&](IndexRange chunk, const auto& resamplings) {
            for (int pulse = chunk.first; pulse < chunk.end; ++pulse) {
              visit(row, column, leaves.get_profile(node, pulse), resamplings[pulse - chunk.first]);
            }
          });
    });
  }

  /// Back-projects each pixel on its own, for pixels that are too far apart for a table.
  void add_to_pixels(const Profiles& leaves, ImageView image) const {
    for_each_resampling(leaves, leaves.set.pulses,
                        [&](int row, int column, Profile profile, const Resampling& resampling) {
                          const auto [re, im] =
                              projection::apply_resampling(resampling, [&](int bin) {
                                return projection::Complex{profile.re[bin], profile.im[bin]};
                              });
                          image(row, column) += Sample(re, im);
                        });
  }

  /// The adjoint of `add_to_pixels`.
  void sample_pixels(const Profiles& leaves, IndexRange pulses, ConstImageView image) const {
    for_each_resampling(
        leaves, pulses, [&](int row, int column, Profile profile, const Resampling& resampling) {
          const Sample pixel = image(row, column);
          projection::apply_resampling_adjoint(resampling, {pixel.real(), pixel.imag()},
                                               [&](int bin, projection::Complex term) {
                                                 profile.re[bin] += term.re;
                                                 profile.im[bin] += term.im;
                                               });
        });
  }

  /// The complex sums for each power of the offset, with an even number of powers.
  using Moments = std::array<float, 2 * (max_term_count + 1)>;

  Model model_;
  const ProjectionLevel& level_;
  TileGeometry geometry_;
  TilePaths paths_{};
  alignas(64) std::array<float, max_slot_count> values_re_{};
  alignas(64) std::array<float, max_slot_count> values_im_{};
  std::array<int, max_cell_count * lanes> window_starts_{};
  /// `rounding_offset` minus the start of the window, counted from the cell's bin.
  std::array<float, max_cell_count * lanes> window_rounding_{};
  alignas(64) std::array<float, 2 * max_term_count * table_stride> table_{};

  std::array<int, max_slot_count> pixel_bins_{};
  alignas(64) std::array<float, 4 * max_slot_count> first_moments_{};
  std::array<Moments, max_table_bins> moments_{};
};
