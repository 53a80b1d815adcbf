// Circular convolutions, one in each lane, so that the FFT needs no shuffle. It runs depth first:
// each run is taken to the spectrum and back while it is in the nearest cache, and the spectrum
// stays digit-reversed.

/// Convolves one signal per SIMD lane by FFT, and finds the peak of each result.
class LaneConvolver {
 public:
  explicit LaneConvolver(int size)
      : plan_(size),
        outer_(plan_.stages.front()),
        // An odd distance keeps the legs of the outermost butterflies in different cache sets.
        pitch_(outer_.stride | 1),
        work_(pitch_ * outer_.radix),
        gains_(plan_.length) {}

  [[nodiscard]] int get_length() const { return plan_.length; }

  /// Sets the convolution kernel: Hermitian, with `get_length()` cells in the layout of `find_lag`.
  void set_kernel(const Complex* kernel) {
    split_outer_stage(kernel);
    for (int run = 0; run < outer_.radix; ++run) {
      filter_run<true>(1, &work_[run * pitch_], get_gains(run));
    }
  }

  /// Convolves `signal` with the kernel, and writes the strongest of the first `size` cells to
  /// `pivots`.
  void find_strongest(const Complex* signal, const float* tie_weights, Pivots& pivots) {
    split_outer_stage(signal);
    for (int run = 0; run < outer_.radix; ++run) {
      filter_run<false>(1, &work_[run * pitch_], get_gains(run));
    }
    dispatch_radix(outer_.radix, FinalStage{*this, tie_weights, pivots});
  }

 private:
  /// Runs the innermost FFT stage forward, multiplies by `gains`, the kernel's spectrum, and runs
  /// the stage in inverse. With `StoreGains` it only stores the forward result in `gains`.
  template <bool StoreGains>
  struct Filter {
    Complex* cells;
    Real* gains;
    int count;
    float inverse_length;

    template <int Radix>
    HWY_NOINLINE void run_radix() const {
      // NOLINTBEGIN(misc-const-correctness): each instantiation writes through one of the pointers
      Real* gain = gains;
      for (Complex *cell = cells, *end = cells + count; cell < end; cell += Radix, gain += Radix) {
        // NOLINTEND(misc-const-correctness)
        auto legs = load_legs<Radix>(cell, 1);
        compute_dft<false>(legs);
        TESSAR_UNROLL
        for (int leg = 0; leg < Radix; ++leg) {
          if constexpr (StoreGains) gain[leg] = legs[leg].re * splat(inverse_length);
          legs[leg] = legs[leg] * gain[leg];
        }
        if constexpr (!StoreGains) {
          compute_dft<true>(legs);
          store_legs(legs, cell, 1);
        }
      }
    }
  };

  /// The last inverse FFT stage. It writes only each lane's strongest result, to `pivots`.
  struct FinalStage {
    const LaneConvolver& convolver;
    const float* tie_weights;
    Pivots& pivots;

    template <int Radix>
    HWY_NOINLINE void run_radix() const {
      const int stride = convolver.outer_.stride;
      const int size = convolver.plan_.size;
      const Sample* twiddles = convolver.outer_.twiddles.data();
      const Real leg_step = splat(static_cast<float>(stride));
      Pivots best = make_empty_pivots();
      for (int offset = 0; offset < stride; ++offset, twiddles += Radix - 1) {
        auto legs = load_legs<Radix>(&convolver.work_[offset], convolver.pitch_);
        merge_legs(legs, twiddles);
        Real atom = splat(static_cast<float>(offset));
        TESSAR_UNROLL
        for (int leg = 0; leg < Radix; ++leg) {
          if (offset + leg * stride >= size) break;
          update_pivots(best, atom, splat(tie_weights[offset + leg * stride]), legs[leg]);
          atom = atom + leg_step;
        }
      }
      pivots = best;
    }
  };

  /// Returns the part of the kernel's spectrum for sub-transform `run` of the outermost stage.
  [[nodiscard]] Real* get_gains(Index run) const { return &gains_[run * outer_.stride]; }

  /// Runs the outermost forward FFT stage from `signal` into `work_`.
  void split_outer_stage(const Complex* signal) const {
    dispatch_radix(outer_.radix, Split{outer_, signal, work_.data(), pitch_});
  }

  /// Runs the FFT stages from `level` inward on `cells`, multiplies by `gains`, and runs them in
  /// inverse. With `StoreGains` it only stores the spectrum in `gains`.
  template <bool StoreGains>
  // NOLINTNEXTLINE(misc-no-recursion)
  void filter_run(std::size_t level, Complex* cells, Real* gains) const {
    const Stage& stage = plan_.stages[level];
    const Filter<StoreGains> filter{cells, gains, stage.radix * stage.stride,
                                    1.0F / static_cast<float>(plan_.length)};
    if (level + 1 == plan_.stages.size()) return dispatch_radix(stage.radix, filter);
    dispatch_radix(stage.radix, Split{stage, cells, cells, stage.stride});
    if (level + 2 == plan_.stages.size()) {
      dispatch_radix(stage.stride, filter);
    } else {
      for (Index run = 0; run < stage.radix; ++run) {
        filter_run<StoreGains>(level + 1, cells + run * stage.stride, gains + run * stage.stride);
      }
    }
    if constexpr (!StoreGains) dispatch_radix(stage.radix, Merge{stage, cells});
  }

  ConvolutionPlan plan_;
  const Stage& outer_;
  Index pitch_;
  Vectors<Complex> work_;
  Vectors<Real> gains_;  ///< The kernel's real spectrum, divided by the length.
};
