// One level of the factorization: merges a parent node's pulses into a child's, and the adjoint.

using projection::merge_tap_count;

/// Transfers profiles between one child node and its parent.
class PulseMerger {
 public:
  PulseMerger(const ProjectionPlan& plan, const Profiles& parents, const Profiles& children,
              int child)
      : plan_(plan), parents_(parents), children_(children), child_(child) {}

  /// Adds the parent's pulses to `bins` of the child's profiles. `bins` are whole strips.
  void merge_pulses(IndexRange bins) const {
    std::array<Strip, chunk_size> shifted;
    for_each_chunk(parents_.set.pulses, [&](IndexRange pulses, const auto& resamplings) {
      for (int bin = bins.first; bin < bins.end; bin += profile_bin_multiple) {
        for (int index = 0; index < pulses.size(); ++index) {
          shift_strip(parents_.get_profile(node_.parent, pulses.first + index), resamplings[index],
                      bin, shifted[index]);
        }
        add_strips(std::span(level_.weights).subspan(pulses.first, pulses.size()), shifted, bin);
      }
    });
  }

  /// Adds the adjoint to the parent's profiles of `pulses`. `scratch` is resized as needed.
  void split_pulses(IndexRange pulses, std::vector<float>& scratch) const {
    const int bin_count = children_.set.bin_count;
    scratch.assign(2 * bin_count + 3 * padding, 0.0F);
    const Profile mixed{&scratch[padding], &scratch[bin_count + 2 * padding]};
    for_each_chunk(pulses, [&](IndexRange chunk, const auto& resamplings) {
      for (int pulse = chunk.first; pulse < chunk.end; ++pulse) {
        const Resampling& resampling = resamplings[pulse - chunk.first];
        mix_outputs(level_.weights[pulse], resampling.factor, mixed);
        const Profile target = parents_.get_profile(node_.parent, pulse);
        add_unshifted(mixed.re, resampling, target.re);
        add_unshifted(mixed.im, resampling, target.im);
      }
    });
  }

 private:
  static constexpr int strip_vectors = profile_bin_multiple / lanes;
  static constexpr int padding = 16;  ///< Zeros around a profile in `split_pulses`.
  using Strip = std::array<Complex, strip_vectors>;

  template <class Visit>
  void for_each_chunk(IndexRange pulses, const Visit& visit) const {
    const ProjectionLevel& previous = plan_.levels[parents_.set.level];
    for_each_resampling_chunk(plan_.model, previous, pulses, previous.nodes[node_.parent].center,
                              node_.center, (parents_.set.bin_count - children_.set.bin_count) / 2,
                              visit);
  }

  /// Refers the strip at the child's `bin` of one parent profile to the child's centre.
  static TESSAR_INLINE void shift_strip(Profile parent, const Resampling& resampling, int bin,
                                        Strip& strip) {
    const int first = resampling.first_bin + bin;
    // These addresses are needed for the next strip, after the chunk's other pulses.
    __builtin_prefetch(parent.re + first + 3 * profile_bin_multiple / 2);
    __builtin_prefetch(parent.im + first + 3 * profile_bin_multiple / 2);
    const Resampling local = resampling;
    TESSAR_UNROLL
    for (int vector = 0; vector < strip_vectors; ++vector) {
      Complex sum = parent.load_bins(first + vector * lanes) * splat(local.taps[0]);
      TESSAR_UNROLL
      for (int tap = 1; tap < range_tap_count; ++tap) {
        sum = add_weighted(sum, parent.load_bins(first + vector * lanes + tap),
                           splat(local.taps[tap]));
      }
      strip[vector] = sum * splat(local.factor.re, local.factor.im);
    }
  }

  /// Adds each of `shifted`, with its `weights`, to the strips at `bin` of the child's profiles.
  void add_strips(std::span<const projection::MergeWeights> weights,
                  const std::array<Strip, chunk_size>& shifted, int bin) const {
    const int end_output = weights.back().first_output + merge_tap_count;
    std::size_t first = 0;
    std::size_t end = 0;
    for (int output = weights.front().first_output; output < end_output; ++output) {
      while (weights[first].first_output + merge_tap_count <= output) ++first;
      while (end < weights.size() && weights[end].first_output <= output) ++end;
      const Profile target = children_.get_profile(child_, output);
      Strip sums;
      TESSAR_UNROLL
      for (int vector = 0; vector < strip_vectors; ++vector) {
        sums[vector] = target.load_bins(bin + vector * lanes);
      }
      for (std::size_t input = first; input < end; ++input) {
        const Real weight = splat(weights[input].weights[output - weights[input].first_output]);
        TESSAR_UNROLL
        for (int vector = 0; vector < strip_vectors; ++vector) {
          sums[vector] = add_weighted(sums[vector], shifted[input][vector], weight);
        }
      }
      TESSAR_UNROLL
      for (int vector = 0; vector < strip_vectors; ++vector) {
        target.store_bins(bin + vector * lanes, sums[vector]);
      }
    }
  }

  /// Writes conj(`factor`) times the weighted sum of the child's profiles to `mixed`.
  void mix_outputs(const projection::MergeWeights& merge, projection::Complex factor,
                   Profile mixed) const {
    const int bin_count = children_.set.bin_count;
    const Profile first = children_.get_profile(child_, merge.first_output);
    for (int bin = 0; bin < bin_count; bin += lanes) {
      Complex sum = splat(0.0F, 0.0F);
      TESSAR_UNROLL
      for (int tap = 0; tap < merge_tap_count; ++tap) {
        sum = add_weighted(sum, first.load_bins(2 * bin_count * tap + bin),
                           splat(merge.weights[tap]));
      }
      mixed.store_bins(bin, multiply_conjugate(splat(factor.re, factor.im), sum));
    }
  }

  /// Adds the adjoint of the resampling of one component, `mixed`, to the parent's `target`.
  void add_unshifted(const float* mixed, const Resampling& resampling, float* target) const {
    const projection::RangeTaps taps = resampling.taps;
    const int count = children_.set.bin_count + range_tap_count - 1;
    target += resampling.first_bin;
    TESSAR_INDEPENDENT
    for (int bin = 0; bin < count; ++bin) {
      float sum = target[bin];
      TESSAR_UNROLL
      for (int tap = 0; tap < range_tap_count; ++tap) sum += taps[tap] * mixed[bin - tap];
      target[bin] = sum;
    }
  }

  const ProjectionPlan& plan_;
  Profiles parents_;
  Profiles children_;
  int child_;
  const ProjectionLevel& level_ = plan_.levels[children_.set.level];
  const projection::Node& node_ = level_.nodes[child_];
};
