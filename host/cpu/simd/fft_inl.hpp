// Unscaled DFTs in place, one in each lane. The spectrum stays in the order that the stages leave.

/// A mixed-radix FFT, for a length that `find_fast_length` returns.
class StagedFft {
 public:
  explicit StagedFft(Index length)
      : stages_(ConvolutionPlan(static_cast<int>(length)).stages), frequency_indices_(length) {
    std::ranges::iota(frequency_indices_, 0);

    for (int& cell : frequency_indices_) {
      int rest = std::exchange(cell, 0);
      int weight = 1;
      for (const Stage& stage : stages_) {
        cell += rest / stage.stride * weight;
        rest %= stage.stride;
        weight *= stage.radix;
      }
    }
  }

  /// Returns the frequency index that is stored at each position of the spectrum.
  [[nodiscard]] const std::vector<int>& get_frequency_indices() const { return frequency_indices_; }

  /// Writes the spectrum of `from` to `cells`, which may be the same array.
  void transform_forward(const Complex* from, Complex* cells) const { split_run(0, from, cells); }

  void transform_inverse(Complex* cells) const { merge_run(0, cells); }

 private:
  /// The innermost stage, which has no twiddles, on `count` cells.
  template <bool Inverse>
  struct InnermostStage {
    Complex* cells;
    int count;

    template <int Radix>
    HWY_NOINLINE void run_radix() const {
      for (Complex *cell = cells, *end = cells + count; cell < end; cell += Radix) {
        auto legs = load_legs<Radix>(cell, 1);
        compute_dft<Inverse>(legs);
        store_legs(legs, cell, 1);
      }
    }
  };

  // `split_run` runs the forward FFT stages from `level` inward, and `merge_run` inverts them. Both
  // recurse depth-first, so that each sub-transform stays in the fastest cache that it fits.
  // NOLINTBEGIN(misc-no-recursion): the depth is the number of stages
  void split_run(std::size_t level, const Complex* from, Complex* cells) const {
    const Stage& stage = stages_[level];
    dispatch_radix(stage.radix, Split{stage, from, cells, stage.stride});
    if (level + 2 == stages_.size()) {
      return dispatch_radix(stage.stride, InnermostStage<false>{cells, stage.radix * stage.stride});
    }
    for (Index run = 0; run < stage.radix; ++run) {
      split_run(level + 1, cells + run * stage.stride, cells + run * stage.stride);
    }
  }

  void merge_run(std::size_t level, Complex* cells) const {
    const Stage& stage = stages_[level];
    if (level + 2 == stages_.size()) {
      dispatch_radix(stage.stride, InnermostStage<true>{cells, stage.radix * stage.stride});
    } else {
      for (Index run = 0; run < stage.radix; ++run) {
        merge_run(level + 1, cells + run * stage.stride);
      }
    }
    dispatch_radix(stage.radix, Merge{stage, cells});
  }
  // NOLINTEND(misc-no-recursion)

  std::vector<Stage> stages_;
  std::vector<int> frequency_indices_;
};

/// Independent FFTs of any length, one per SIMD lane. The spectrum is permuted as
/// `get_frequency_indices` reports. Lengths with factors other than 2, 3 and 5 use Bluestein's
/// algorithm, which takes about five times as long and leaves the spectrum in natural order.
class LaneFft {
 public:
  explicit LaneFft(Index length)
      : staged_(find_fast_length(length) == length ? length : find_fast_length(2 * length - 1)),
        frequency_indices_(staged_.get_frequency_indices()) {
    const Index padded = std::ssize(frequency_indices_);
    if (padded == length) return;
    frequency_indices_.resize(length);
    std::ranges::iota(frequency_indices_, 0);
    chirp_.resize(length);
    std::vector<Sample> kernel(padded);
    for (Index n = 0; n < length; ++n) {
      const double half_turns =
          static_cast<double>(n * n % (2 * length)) / static_cast<double>(length);
      chirp_[n] = Sample(std::polar(1.0, -std::numbers::pi * half_turns));
      kernel[n] = kernel[(padded - n) % padded] = std::conj(chirp_[n]) / static_cast<float>(padded);
    }
    Fft fft(padded, Direction::forward);
    const std::span<const Sample> spectrum = fft(kernel);
    gains_.resize(padded);
    for (Index position = 0; position < padded; ++position) {
      gains_[position] = spectrum[staged_.get_frequency_indices()[position]];
    }
  }

  /// Returns the frequency index that is stored at each position of the spectrum.
  [[nodiscard]] const std::vector<int>& get_frequency_indices() const { return frequency_indices_; }

  void transform_forward(const Complex* from, Complex* cells) const {
    chirp_.empty() ? staged_.transform_forward(from, cells) : convolve_chirp<false>(from, cells);
  }

  void transform_inverse(Complex* cells) const {
    chirp_.empty() ? staged_.transform_inverse(cells) : convolve_chirp<true>(cells, cells);
  }

 private:
  /// Returns `value` times `factor`, or times its conjugate if `Inverse`.
  template <bool Inverse>
  static TESSAR_INLINE Complex multiply_factor(Sample factor, Complex value) {
    return Inverse ? multiply_conjugate(splat(factor), value) : splat(factor) * value;
  }

  /// Computes the DFT of `from` into `cells` by Bluestein's algorithm.
  template <bool Inverse>
  void convolve_chirp(const Complex* from, Complex* cells) const {
    const Index length = std::ssize(chirp_);
    const Index padded = std::ssize(gains_);
    const auto buffer =
        scratch_.acquire_object([padded] { return AlignedBuffer(padded * sizeof(Complex)); });
    auto* work = buffer->template get_pointer<Complex>();
    for (Index n = 0; n < length; ++n) work[n] = multiply_factor<Inverse>(chirp_[n], from[n]);
    for (Index n = length; n < padded; ++n) work[n] = splat(0.0F, 0.0F);
    staged_.transform_forward(work, work);
    for (Index n = 0; n < padded; ++n) work[n] = multiply_factor<Inverse>(gains_[n], work[n]);
    staged_.transform_inverse(work);
    for (Index n = 0; n < length; ++n) cells[n] = multiply_factor<Inverse>(chirp_[n], work[n]);
  }

  StagedFft staged_;
  std::vector<int> frequency_indices_;
  std::vector<Sample> chirp_;
  std::vector<Sample> gains_;  ///< The kernel's spectrum, in the stages' order.
  mutable Pool<AlignedBuffer> scratch_;
};
