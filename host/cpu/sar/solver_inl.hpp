// OMP on a group of problems in lockstep, one in each lane.

/// Runs OMP in lockstep on one signal per SIMD lane.
class LaneSolver final : public GroupSolver {
 public:
  explicit LaneSolver(const OmpBatch& batch)
      : batch_(batch),
        max_atoms_(batch.limits.atoms),
        first_fft_step_(find_first_fft_step(batch)),
        factor_(max_atoms_),
        rows_(batch),
        atoms_(max_atoms_),
        overlaps_(max_atoms_ + LaneFactor::padding_cells),
        direction_(max_atoms_ + LaneFactor::padding_cells),
        amplitudes_(max_atoms_) {
    group_.atoms = atoms_.data();
    if (batch.dictionary.circulant) fft_.emplace(batch.dictionary.size, Direction::inverse);
  }

  void solve_group(std::span<const int> signals) override {
    Pivots pivots = make_empty_pivots();
    start_problems(signals, pivots);
    for (int chosen = 0; choose_atoms(pivots, chosen) && add_atoms(pivots, chosen); ++chosen) {
      if (chosen < first_fft_step_) {
        rows_.update_residuals(group_, direction_.data(), chosen + 1, pivots);
        continue;
      }
      if (!scene_) scene_.emplace(batch_);
      if (chosen == first_fft_step_) scene_->start_problems(group_, rows_);
      scene_->update_residuals(group_, direction_.data(), chosen + 1, pivots);
    }
    store_results(signals);
  }

 private:
  /// The stopping rule, normalizing scale, atom limit and outcome of one lane's problem.
  struct LaneState {
    StoppingRule rule;
    float scale = 1;
    int limit = 0;
    OmpOutcome outcome;
  };

  /// Returns the step from which FFTs are cheaper, or the atom limit if they never are. Gram
  /// columns cost size x atoms per step, and FFTs length x log length. Measured on Zen 5.
  static int find_first_fft_step(const OmpBatch& batch) {
    const int step_count = batch.limits.atoms;
    if (!batch.dictionary.circulant) return step_count;
    const int size = batch.dictionary.size;
    const double length = ConvolutionPlan::select_length(size);
    constexpr double fixed_cost_in_atoms = 48;
    const auto break_even_step =
        static_cast<int>(1.2 * length * std::log2(length) / (size + fixed_cost_in_atoms));
    constexpr int min_fft_steps = 6;
    return break_even_step + min_fft_steps < step_count ? break_even_step : step_count;
  }

  /// Assigns `signals` to lanes, computes their correlations, and finds their first `pivots`.
  void start_problems(std::span<const int> signals, Pivots& pivots) {
    const DictionaryView& dictionary = batch_.dictionary;
    group_.running.fill(false);
    group_.mask.fill(dictionary.get_mask(signals.front()));
    for (int lane = 0; lane < std::ssize(signals); ++lane) {
      const int mask = group_.mask[lane] = dictionary.get_mask(signals[lane]);
      const auto row = batch_.rows->get_row(signals[lane]);
      const float scale = rows_.start_problem(lane, fft_ ? (*fft_)(row) : row,
                                              dictionary.get_correlation_gain(mask), pivots);
      problems_[lane] = {StoppingRule(batch_.limits, scale, get_lane(pivots.power, lane)), scale,
                         dictionary.get_atom_limit(mask, max_atoms_), OmpOutcome{}};
      group_.running[lane] = true;
    }
  }

  /// Stops a running lane for `reason` unless `can_continue`, and returns whether it is running.
  bool update_running(int lane, bool can_continue, StopReason reason, int atoms) {
    if (group_.running[lane] && !can_continue) {
      group_.running[lane] = false;
      problems_[lane].outcome = {atoms, reason};
    }
    return group_.running[lane];
  }

  /// Records each lane's pivot as its atom number `chosen`, and gathers its inner products with the
  /// earlier atoms into `overlaps_`. Returns whether any lane is still running.
  bool choose_atoms(const Pivots& pivots, int chosen) {
    bool any = false;
    PerLane<Index> columns{};
    for (int lane = 0; lane < lanes; ++lane) {
      const StoppingRule& rule = problems_[lane].rule;
      const float strength = get_lane(pivots.power, lane);
      any |= update_running(lane, rule.is_above_floor(strength), rule.get_stop_reason(strength),
                            chosen);
      const int atom = atoms_[chosen][lane] = static_cast<int>(get_lane(pivots.atom, lane));
      columns[lane] = batch_.dictionary.get_gram_offset(group_.mask[lane], atom);
    }
    Complex* overlaps = overlaps_.data();
    const PerLane<int>* atoms = atoms_.data();
    for (int lane = 0; any && lane < lanes; ++lane) {
      const float* re = batch_.gram_re + columns[lane];
      const float* im = batch_.gram_im + columns[lane];
      for (int i = 0; i < chosen; ++i) {
        const int atom = atoms[i][lane];
        set_lane(overlaps[i], lane, {re[atom], im[atom]});
      }
    }
    return any;
  }

  /// Adds each lane's pivot atom to its solution, refits the amplitudes, and writes their changes
  /// to `direction_`. Returns whether any lane is still running.
  bool add_atoms(const Pivots& pivots, int chosen) {
    Complex* direction = direction_.data();
    Real inverse = factor_.project_atom(overlaps_.data(), chosen, direction);
    bool any = false;
    for (int lane = 0; lane < lanes; ++lane) {
      float& length = get_lane(inverse, lane);
      length =
          update_running(lane, StoppingRule::is_independent(length), StopReason::dependent, chosen)
              ? 1 / length
              : 0;
      any |= update_running(lane, chosen + 1 < problems_[lane].limit, StopReason::atom_limit,
                            chosen + 1);
    }
    if (any) factor_.append_row(direction, chosen, inverse);

    const auto taken = hn::Gt(inverse, splat(0.0F));
    const Complex step{hn::IfThenElseZero(taken, pivots.correlation.re * inverse),
                       hn::IfThenElseZero(taken, pivots.correlation.im * inverse)};
    Complex* amplitudes = amplitudes_.data();
    amplitudes[chosen] = splat(0.0F, 0.0F);
    for (int i = 0; i <= chosen; ++i) {
      direction[i] = direction[i] * step;
      amplitudes[i] = amplitudes[i] + direction[i];
    }
    return any;
  }

  void store_results(std::span<const int> signals) const {
    for (int lane = 0; lane < std::ssize(signals); ++lane) {
      const LaneState& problem = problems_[lane];
      batch_.outcomes[signals[lane]] = problem.outcome;
      for (int i = 0; i < problem.outcome.atoms; ++i) {
        const int atom = atoms_[i][lane];
        const float gain = batch_.dictionary.get_amplitude_gain(group_.mask[lane], atom);
        batch_.solution[batch_.layout.get_offset(atom, signals[lane])] =
            get_lane(amplitudes_[i], lane) * (gain / problem.scale);
      }
    }
  }

  const OmpBatch& batch_;
  int max_atoms_;
  int first_fft_step_;
  std::optional<Fft> fft_;
  LaneFactor factor_;
  GramRows rows_;
  std::optional<FourierScene> scene_;
  std::vector<PerLane<int>> atoms_;
  Vectors<Complex> overlaps_;
  Vectors<Complex> direction_;
  Vectors<Complex> amplitudes_;
  Group group_{};
  PerLane<LaneState> problems_{};
};
