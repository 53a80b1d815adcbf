// The joint solver's pass along range: from profiles to samples and back, a burst in each lane.

/// Transposes a matrix of `lanes` vectors in place.
TESSAR_INLINE void transpose_lanes([[maybe_unused]] PerLane<Real>& square) {
#if HWY_TARGET != HWY_SCALAR
  TESSAR_UNROLL
  for (int round = 1; round < lanes; round *= 2) {
    const PerLane<Real> from = square;
    TESSAR_UNROLL
    for (int i = 0; i < lanes / 2; ++i) {
      square[i] = hn::ConcatEven(Tag{}, from[2 * i + 1], from[2 * i]);
      square[i + lanes / 2] = hn::ConcatOdd(Tag{}, from[2 * i + 1], from[2 * i]);
    }
  }
#endif
}

/// The first half of a joint solver step, which restores the measured samples in the estimate. It
/// works on groups of bursts, one burst per SIMD lane.
class RangePass {
 public:
  RangePass(const JointFold& fold, const JointGrid& grid, int workers)
      : samples_(fold.known.get_shape()),
        length_(grid.shape.columns),
        workers_(workers),
        validation_indices_(fold.validation_indices.to_vector()),
        rows_(find_sampled_rows(fold.known.get_host())),
        known_(get_group_count() * samples_.columns),
        phase_corrections_(get_group_count()),
        lines_(workers * (length_ + 1)) {
    if (!grid.range_compressed) fft_.emplace(length_);
    const Index bands = count_groups(length_);
    // Lanes past the last range cell hold zeros, and map to a padding position.
    positions_.assign(bands * lanes, length_);
    for (Index position = 0; position < length_; ++position) {
      const Index cell = fft_ ? fft_->get_frequency_indices()[position] : position;
      positions_[cell % bands * lanes + cell / bands] = position;
    }
    load_known_samples(fold.known.get_host());
  }

  /// Copies the samples that each step inserts from `known`, and resets the phase corrections.
  void load_known_samples(const ComplexMatrix& known) const {
    distribute_work(workers_, get_group_count(), [&](int /*worker*/, Index first, Index end) {
      for (Index group = first; group < end; ++group) load_samples(known, group);
    });
  }

  /// Replaces the estimate in `echo` with the known samples, after phase correction.
  void insert_known_samples(const Bands& echo, bool refocus) {
    has_corrections_ |= refocus;
    distribute_work(workers_, get_group_count(), [&](int worker, Index first, Index end) {
      for (Index group = first; group < end; ++group) {
        insert_group_samples(echo, group, refocus, get_line(worker));
      }
    });
  }

  /// Returns the top-left `corner` of `echo`, transformed from range profiles to samples.
  [[nodiscard]] ComplexMatrix read_samples(const Bands& echo, Shape corner) const {
    ComplexMatrix cells(corner);
    distribute_work(workers_, count_groups(corner.rows), [&](int worker, Index first, Index end) {
      for (Index group = first; group < end; ++group) {
        const int count = gather_rows(echo, group, corner.rows, get_line(worker));
        for (int lane = 0; lane < count; ++lane) {
          const std::span row = cells.get_row(group * lanes + lane);
          for (Index i = 0; i < corner.columns; ++i) row[i] = get_sample(get_line(worker), i, lane);
        }
      }
    });
    return cells;
  }

  /// Returns the values that `echo` predicts for the samples held out for cross-validation.
  [[nodiscard]] std::vector<Sample> sample_validation_cells(const Bands& echo) const {
    std::vector<Sample> values(validation_indices_.size());
    const Index width = samples_.columns;
    distribute_work(workers_, count_groups(samples_.rows), [&](int worker, Index first, Index end) {
      for (Index group = first; group < end; ++group) {
        const auto from = std::ranges::lower_bound(validation_indices_, group * lanes * width);
        const auto to = std::ranges::lower_bound(validation_indices_, (group + 1) * lanes * width);
        if (from != to) gather_rows(echo, group, samples_.rows, get_line(worker));
        for (auto index = from; index != to; ++index) {
          values[index - validation_indices_.begin()] = get_sample(
              get_line(worker), *index % width, static_cast<int>(*index / width % lanes));
        }
      }
    });
    return values;
  }

  [[nodiscard]] std::vector<Sample> get_phase_corrections() const {
    std::vector<Sample> values(samples_.rows, 1);
    for (Index i = 0; i < std::ssize(rows_); ++i) {
      values[rows_[i]] = get_lane(phase_corrections_[i / lanes], static_cast<int>(i % lanes));
    }
    return values;
  }

 private:
  /// Returns the rows that have a known sample. The last is repeated to fill its group.
  static std::vector<Index> find_sampled_rows(const ComplexMatrix& known) {
    std::vector<Index> rows;
    for (Index row = 0; row < known.get_row_count(); ++row) {
      const auto is_known = [](Sample sample) { return !std::isnan(sample.real()); };
      if (std::ranges::any_of(known.get_row(row), is_known)) rows.push_back(row);
    }
    while (rows.size() % lanes != 0) rows.push_back(rows.back());
    return rows;
  }

  [[nodiscard]] Index get_group_count() const { return std::ssize(rows_) / lanes; }
  /// Returns the worker's scratch array for one burst per lane.
  [[nodiscard]] Complex* get_line(int worker) const { return &lines_[worker * (length_ + 1)]; }
  /// Returns the factor that normalizes the inverse range FFT, or 1 if there is no FFT.
  [[nodiscard]] float get_scale() const { return fft_ ? 1 / static_cast<float>(length_) : 1; }

  /// Returns the normalized sample at `column` of the burst in `lane` of `line`.
  [[nodiscard]] Sample get_sample(const Complex* line, Index column, int lane) const {
    return get_lane(line[column], lane) * get_scale();
  }

  /// Copies the bursts of `group` from `known` into `known_`, one burst per lane.
  void load_samples(const ComplexMatrix& known, Index group) const {
    phase_corrections_[group] = splat(1.0F, 0.0F);
    for (Index column = 0; column < samples_.columns; ++column) {
      for (int lane = 0; lane < lanes; ++lane) {
        set_lane(known_[group * samples_.columns + column], lane,
                 known(rows_[group * lanes + lane], column));
      }
    }
  }

  /// Transposes a `lanes` x `lanes` matrix: the real or imaginary `Part` of the vectors of `from`
  /// at `from_positions`. Writes the result to the vectors of `to` at `to_positions`.
  template <Real Complex::* Part>
  TESSAR_INLINE static void move_square(const Complex* from, const Index* from_positions,
                                        Complex* to, const Index* to_positions) {
    PerLane<Real> square;
    TESSAR_UNROLL
    for (int i = 0; i < lanes; ++i) square[i] = from[from_positions[i]].*Part;
    transpose_lanes(square);
    TESSAR_UNROLL
    for (int i = 0; i < lanes; ++i) to[to_positions[i]].*Part = square[i];
  }

  /// Writes the samples of `rows` to `line`, one row per lane, without the factor `get_scale()`.
  void gather_samples(const Bands& echo, const Index* rows, Complex* line) const {
    for (Index band = 0; band < echo.get_count(); ++band) {
      const Complex* next = echo[std::min(band + 2, echo.get_count() - 1)];
      for (int i = 0; i < lanes; ++i) {
        __builtin_prefetch(&next[rows[i]].re);
        __builtin_prefetch(&next[rows[i]].im);
      }
      move_square<&Complex::re>(echo[band], rows, line, &positions_[band * lanes]);
      move_square<&Complex::im>(echo[band], rows, line, &positions_[band * lanes]);
    }
    if (fft_) fft_->transform_inverse(line);
  }

  /// Calls `gather_samples` for the `lanes` rows from row `group * lanes` that are below `end`, and
  /// returns their number.
  int gather_rows(const Bands& echo, Index group, Index end, Complex* line) const {
    PerLane<Index> rows{};
    for (int lane = 0; lane < lanes; ++lane) rows[lane] = std::min(group * lanes + lane, end - 1);
    gather_samples(echo, rows.data(), line);
    return static_cast<int>(rows.back() - rows.front()) + 1;
  }

  /// Returns the unit factor that best aligns each lane's `known` samples with `line`.
  [[nodiscard]] Complex estimate_phase_correction(const Complex* known, const Complex* line) const {
    Complex sum = splat(0.0F, 0.0F);
    for (Index i = 0; i < samples_.columns; ++i) {
      const auto unknown = hn::IsNaN(known[i].re);
      const Complex sample{hn::IfThenZeroElse(unknown, known[i].re),
                           hn::IfThenZeroElse(unknown, known[i].im)};
      sum = add_conjugate_product(sum, sample, line[i]);
    }
    return normalize_phasor(sum * splat(get_scale()));
  }

  /// Implements `insert_known_samples` for one group of bursts, with `line` as scratch.
  void insert_group_samples(const Bands& echo, Index group, bool refocus, Complex* line) const {
    const Index* rows = &rows_[group * lanes];
    const Complex* known = &known_[group * samples_.columns];
    gather_samples(echo, rows, line);
    if (refocus) phase_corrections_[group] = estimate_phase_correction(known, line);
    const Complex correction = phase_corrections_[group];
    const Real factor = splat(get_scale());
    const bool has_corrections = has_corrections_;
    for (Index i = 0, end = samples_.columns; i < end; ++i) {
      const auto unknown = hn::IsNaN(known[i].re);
      const Complex sample = has_corrections ? known[i] * correction : known[i];
      line[i] = {hn::IfThenElse(unknown, line[i].re * factor, sample.re),
                 hn::IfThenElse(unknown, line[i].im * factor, sample.im)};
    }
    for (Index i = samples_.columns, end = length_; i < end; ++i) line[i] = line[i] * factor;
    if (fft_) fft_->transform_forward(line, line);
    for (Index band = 0; band < echo.get_count(); ++band) {
      move_square<&Complex::re>(line, &positions_[band * lanes], echo[band], rows);
      move_square<&Complex::im>(line, &positions_[band * lanes], echo[band], rows);
    }
  }

  Shape samples_;
  Index length_;
  int workers_;
  std::vector<Index> validation_indices_;
  std::vector<Index> rows_;  ///< The rows with a known sample, in groups of `lanes`.
  Vectors<Complex> known_;   ///< The measured samples, one burst per lane, group by group.
  Vectors<Complex> phase_corrections_;
  Vectors<Complex> lines_;
  std::optional<LaneFft> fft_;
  std::vector<Index> positions_;  ///< The position in a line's spectrum of each lane of each band.
  bool has_corrections_ = false;
};
