// Updates a group's correlations from the Gram matrix's columns. Vectors run along the atoms of one
// problem, since each problem reads different columns. A step costs O(size x chosen atoms).

/// Holds one row of residual correlations per OMP problem, and updates it from Gram columns.
class GramRows {
 public:
  explicit GramRows(const OmpBatch& batch)
      : batch_(batch),
        size_(batch.dictionary.size),
        pitch_((size_ + tile_vectors * lanes - 1) / (tile_vectors * lanes) * tile_vectors),
        cells_(Index{pitch_} * lanes),
        terms_(batch.limits.atoms) {}

  /// Loads a problem's initial correlations, multiplied by `gain` and by a power of two that brings
  /// the largest near 1, which it returns.
  float start_problem(int lane, std::span<const Sample> correlations, float gain, Pivots& pivots) {
    Complex* row = get_row(lane);
    const auto* parts = reinterpret_cast<const float*>(correlations.data());
    const int full_vectors = size_ / lanes;
    for (Index i = 0; i < full_vectors; ++i) {
      hn::LoadInterleaved2(Tag{}, parts + i * 2 * lanes, row[i].re, row[i].im);
    }
    std::fill(row + full_vectors, row + pitch_, splat(0.0F, 0.0F));
    for (int atom = full_vectors * lanes; atom < size_; ++atom) {
      set_lane(row[full_vectors], atom % lanes, correlations[atom]);
    }

    Real largest = splat(0.0F);
    for (int i = 0; i < pitch_; ++i) {
      largest = hn::Max(largest, hn::Max(hn::Abs(row[i].re), hn::Abs(row[i].im)));
    }
    const float scale =
        compute_normalizing_scale(hn::GetLane(hn::MaxOfLanes(Tag{}, largest)) * gain);
    for (int i = 0; i < pitch_; ++i) row[i] = row[i] * splat(gain * scale);
    subtract_columns(lane, {}, pivots);
    return scale;
  }

  /// Updates the correlations for `changes` in the amplitudes of the `chosen` selected atoms, and
  /// writes each lane's best next atom to `pivots`.
  void update_residuals(const Group& group, const Complex* changes, int chosen, Pivots& pivots) {
    for (int lane = 0; lane < lanes; ++lane) {
      if (!group.running[lane]) continue;
      for (int i = 0; i < chosen; ++i) {
        terms_[i] = {batch_.dictionary.get_gram_offset(group.mask[lane], group.atoms[i][lane]),
                     get_lane(changes[i], lane)};
      }
      subtract_columns(lane, std::span(terms_).first(chosen), pivots);
    }
  }

  /// Returns the correlation of the problem in `lane` with `atom`.
  [[nodiscard]] Sample at(int lane, unsigned atom) const {
    return get_lane(get_row(lane)[atom / lanes], static_cast<int>(atom % lanes));
  }

 private:
  /// A Gram column, as an offset in the Gram table, and its coefficient.
  struct WeightedColumn {
    Index column;
    Sample weight;
  };

  /// The number of vectors that stay in registers during a loop over the columns.
  static constexpr int tile_vectors = 4;
  static_assert(Index{tile_vectors} * lanes <= gram_overrun);

  [[nodiscard]] Complex* get_row(int lane) const { return &cells_[Index{lane} * pitch_]; }

  /// Subtracts `terms` from the correlations of `lane`, and writes its strongest to `pivots`.
  void subtract_columns(int lane, std::span<const WeightedColumn> terms, Pivots& pivots) const {
    Complex* row = get_row(lane);
    const float* gram_re = batch_.gram_re;
    const float* gram_im = batch_.gram_im;
    const float* tie_weights = batch_.tie_weights;
    Pivots best = make_empty_pivots();
    Real atoms = hn::Iota(Tag{}, 0);
    for (Index first = 0; first < pitch_; first += tile_vectors) {
      std::array<Complex, tile_vectors> sums{};
      TESSAR_UNROLL
      for (int i = 0; i < tile_vectors; ++i) sums[i] = row[first + i];
      for (const WeightedColumn& term : terms) {
        const Complex weight = splat(term.weight);
        TESSAR_UNROLL
        for (int i = 0; i < tile_vectors; ++i) {
          const Index offset = term.column + (first + i) * lanes;
          const Complex overlap{hn::LoadU(Tag{}, gram_re + offset),
                                hn::LoadU(Tag{}, gram_im + offset)};
          sums[i] = subtract_product(sums[i], weight, overlap);
        }
      }
      TESSAR_UNROLL
      for (int i = 0; i < tile_vectors; ++i) {
        row[first + i] = sums[i];
        update_pivots(best, atoms, hn::LoadU(Tag{}, tie_weights + (first + i) * lanes), sums[i]);
        atoms = atoms + splat(static_cast<float>(lanes));
      }
    }

    const Real top = hn::MaxOfLanes(Tag{}, best.power);
    const Real tied =
        hn::IfThenElse(hn::Eq(best.power, top), best.atom, splat(static_cast<float>(size_ - 1)));
    const float atom = hn::GetLane(hn::MinOfLanes(Tag{}, tied));
    get_lane(pivots.power, lane) = hn::GetLane(top);
    get_lane(pivots.atom, lane) = atom;
    set_lane(pivots.correlation, lane, at(lane, static_cast<unsigned>(atom)));
  }

  const OmpBatch& batch_;
  int size_;
  int pitch_;  ///< Vectors per problem.
  Vectors<Complex> cells_;
  std::vector<WeightedColumn> terms_;
};
