// The joint solver's pass along azimuth: from profiles to scenes, which it shrinks, and back.
//
// A band's gains need the power of the adjacent bands. Each worker therefore first transforms the
// two bands at the ends of its range, and then processes the others through a ring of three in its
// cache. The entire scene is never written to memory, and no band is transformed twice.

/// The second half of a joint solver step: an FFT along azimuth, shrinkage, and the inverse FFT. It
/// works on bands (see `Bands`), each split into overlapping segments of bursts.
class AzimuthPass {
 public:
  AzimuthPass(const JointGrid& grid, int workers)
      : grid_(grid),
        length_(grid.get_segment_rows()),
        cells_(grid.segments * length_),
        bands_(count_groups(grid.shape.columns)),
        workers_(static_cast<int>(std::min<Index>(workers, bands_))),
        window_(grid.make_window()),
        fft_(length_),
        slot_of_(assign_slots()),
        scenes_((std::ranges::max(slot_of_) + 1) * cells_),
        powers_((std::ranges::max(slot_of_) + 1) * cells_),
        lines_(workers_ * (length_ + 2)) {}

  /// Attenuates the weak scene cells of `extrapolated`, and writes the result to `estimate`. Then
  /// sets `extrapolated` to that result plus momentum, as the next step's input.
  void shrink_scenes(const Bands& extrapolated, const Bands& estimate, const JointStep& step) {
    const Shrinkage& rule = step.shrinkage;
    distribute_work(workers_, bands_, [&](int worker, Index first, Index end) {
      transform_band(extrapolated[first], first, rule, worker);
      if (end - 1 > first) transform_band(extrapolated[end - 1], end - 1, rule, worker);
    });
    distribute_work(workers_, bands_, [&](int worker, Index first, Index end) {
      for (Index band = first; band < end; ++band) {
        if (band + 2 < end) transform_band(extrapolated[band + 1], band + 1, rule, worker);
        rule.sparse ? shrink_band<true>(band, rule) : shrink_band<false>(band, rule);
        join_segments(get_scene(band), extrapolated[band], estimate[band], step.momentum);
      }
    });
  }

 private:
  /// Returns each band's buffer index. A worker's inner bands share a ring of three buffers.
  [[nodiscard]] std::vector<Index> assign_slots() const {
    constexpr Index rolling = 3;
    std::vector<Index> slots(bands_);
    Index next = 0;
    for (Index worker = 0; worker < workers_; ++worker) {
      const Index first = bands_ * worker / workers_;
      const Index last = bands_ * (worker + 1) / workers_ - 1;
      for (Index band = first; band <= last; ++band) {
        const bool reuses = band > first + rolling && band < last;
        slots[band] = reuses ? slots[band - rolling] : next++;
      }
    }
    return slots;
  }

  [[nodiscard]] Complex* get_scene(Index band) const { return &scenes_[slot_of_[band] * cells_]; }
  [[nodiscard]] Real* get_powers(Index band) const { return &powers_[slot_of_[band] * cells_]; }

  /// Transforms each segment of `echo` along azimuth into `get_scene(band)`, and writes its power,
  /// smoothed along azimuth, to `get_powers(band)`.
  void transform_band(const Complex* echo, Index band, const Shrinkage& rule, int worker) const {
    const Index length = length_;
    const float smoothing = rule.smoothing;
    const int* frequency_indices = fft_.get_frequency_indices().data();
    Real* in_order = &lines_[worker * (length + 2) + 1];
    for (Index segment = 0; segment < grid_.segments; ++segment) {
      Complex* cells = get_scene(band) + segment * length;
      Real* local_power = get_powers(band) + segment * length;
      if (grid_.segments > 1) extract_segment(echo, segment, cells);
      fft_.transform_forward(grid_.segments > 1 ? cells : echo, cells);
      for (Index i = 0; i < length; ++i) in_order[frequency_indices[i]] = compute_power(cells[i]);
      in_order[-1] = in_order[length - 1];
      in_order[length] = in_order[0];
      for (Index i = 0; i < length; ++i) {
        const Real* center = in_order + frequency_indices[i];
        local_power[i] = smooth_power(center[-1], center[0], center[1], smoothing);
      }
    }
  }

  /// Copies the rows of `segment` from `echo` to `cells`, multiplied by the segment's taper.
  void extract_segment(const Complex* echo, Index segment, Complex* cells) const {
    const Index hop = length_ / 2;
    const float* window = window_.data();
    const Complex* rising = echo + segment * hop;
    const Complex* falling = echo + (segment + 1) % grid_.segments * hop;
    for (Index i = 0; i < hop; ++i) {
      cells[i] = rising[i] * splat(window[i]);
      cells[i + hop] = falling[i] * splat(window[i + hop]);
    }
  }

  /// Returns the table indices with which lane i reads lane i + `by`, cyclically.
  static TESSAR_INLINE auto make_lane_rotation(int by) {
    PerLane<std::int32_t> indices{};
    for (int lane = 0; lane < lanes; ++lane) indices[lane] = (lane + by + lanes) % lanes;
    return hn::SetTableIndices(Tag{}, indices.data());
  }

  /// Multiplies the band's scenes by their gains, and transforms them back to echo segments.
  template <bool Sparse>
  void shrink_band(Index band, const Shrinkage rule) const {
    const Index length = length_;
    const float scale = 1 / static_cast<float>(length);
    // Past the first and the last band, a cell's neighbour lies in the next lane.
    const auto before_lanes = make_lane_rotation(band == 0 ? -1 : 0);
    const auto after_lanes = make_lane_rotation(band + 1 == bands_ ? 1 : 0);
    const Real* before = get_powers((band + bands_ - 1) % bands_);
    const Real* center_powers = get_powers(band);
    const Real* after = get_powers((band + 1) % bands_);
    Complex* cells = get_scene(band);
    for (Index first = 0; first < cells_; first += length) {
      for (Index i = first; i < first + length; ++i) {
        const Real local_power =
            smooth_power(hn::TableLookupLanes(before[i], before_lanes), center_powers[i],
                         hn::TableLookupLanes(after[i], after_lanes), rule.smoothing);
        cells[i] = cells[i] * compute_gain<Sparse>(local_power, rule, scale);
      }
      fft_.transform_inverse(cells + first);
    }
  }

  /// Overlap-adds one band's segments `cells` into `estimate`, and writes its extrapolation.
  void join_segments(const Complex* cells, Complex* extrapolated, Complex* estimate,
                     float momentum) const {
    const Index length = length_;
    if (grid_.segments == 1) {
      for (Index i = 0; i < length; ++i) {
        extrapolated[i] = apply_momentum(estimate[i], cells[i], momentum);
      }
      return;
    }
    const Index hop = length / 2;
    const float* window = window_.data();
    const Complex* falling = cells + cells_ - hop;
    for (const Complex* rising = cells; rising < cells + cells_; rising += length) {
      for (Index i = 0; i < hop; ++i) {
        const Complex next = rising[i] * splat(window[i]) + falling[i] * splat(window[i + hop]);
        *extrapolated++ = apply_momentum(*estimate++, next, momentum);
      }
      falling = rising + hop;
    }
  }

  JointGrid grid_;
  Index length_;  ///< The number of rows in a segment.
  Index cells_;   ///< The rows of all segments together.
  Index bands_;
  int workers_;
  std::vector<float> window_;
  LaneFft fft_;
  std::vector<Index> slot_of_;  ///< Each band's slot in `scenes_` and `powers_`.
  Vectors<Complex> scenes_;
  Vectors<Real> powers_;
  Vectors<Real> lines_;
};
