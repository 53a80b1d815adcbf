// Range compression of any frequencies by a non-uniform FFT, and its adjoint.

/// Converts between the samples and the root's profile of one pulse at a time.
class PulseCompressor {
 public:
  PulseCompressor(const ProjectionPlan& plan, Direction direction, float scale)
      : plan_(plan), scale_(scale), fft_(plan.spectrum_length, direction) {
    for (int bin = 0; bin < bin_count_; ++bin) {
      bin_factors_[bin] =
          projection::compute_bin_factor(plan.model, bin - bin_count_ / 2, plan.spectrum_length);
    }
  }

  /// Writes the profile of `pulse`. The direction must be `inverse`.
  void compress_pulse(int pulse, const Sample* samples, Profile profile) {
    std::ranges::fill(cells_, Sample{});
    for_each_sample(pulse, [&](int column, Sample factor, const Chunk& chunk, int index) {
      const Sample sample = samples[column];
      const Sample value{sample.real() * factor.real() - sample.imag() * factor.imag(),
                         sample.real() * factor.imag() + sample.imag() * factor.real()};
      Sample* cells = &cells_[chunk.first_cells[index]];
      for (int tap = 0; tap < range_tap_count; ++tap) cells[tap] += value * chunk.taps[tap][index];
    });
    const std::span<const Sample> transform = fft_(cells_);
    const int half = bin_count_ / 2;
    for (const auto& [first, from] : {std::pair{0, transform.last(half)}, {half, transform}}) {
      for (int index = 0; index < half; ++index) {
        profile.re[first + index] = from[index].real() * bin_factors_[first + index];
        profile.im[first + index] = from[index].imag() * bin_factors_[first + index];
      }
    }
  }

  /// Adds the adjoint to `samples`. The direction must be `forward`.
  void expand_pulse(int pulse, Profile profile, Sample* samples) {
    const int half = bin_count_ / 2;
    for (const auto& [first, to] : {std::pair{0, plan_.spectrum_length - half}, {half, 0}}) {
      for (int bin = first; bin < first + half; ++bin) {
        cells_[to + bin - first] = Sample(profile.re[bin], profile.im[bin]) * bin_factors_[bin];
      }
    }
    const std::span<const Sample> spectrum = fft_(cells_);
    for_each_sample(pulse, [&](int column, Sample factor, const Chunk& chunk, int index) {
      const Sample* cells = &spectrum[chunk.first_cells[index]];
      Sample sum;
      for (int tap = 0; tap < range_tap_count; ++tap) sum += cells[tap] * chunk.taps[tap][index];
      samples[column] += Sample(sum.real() * factor.real() + sum.imag() * factor.imag(),
                                sum.imag() * factor.real() - sum.real() * factor.imag());
    });
  }

 private:
  static constexpr int sample_chunk_size = 128;

  /// The resamplings of consecutive samples, with a separate array for each member.
  struct Chunk {
    template <class T>
    using PerSample = std::array<T, sample_chunk_size>;
    PerSample<float> factor_re;
    PerSample<float> factor_im;
    std::array<PerSample<float>, range_tap_count> taps;
    PerSample<int> first_cells;
  };

  /// Calls `visit(column, factor, chunk, index in the chunk)` for each sample of `pulse`.
  template <class Visit>
  void for_each_sample(int pulse, const Visit& visit) const {
    const Model model = plan_.model;
    const projection::PulseSpectrum spectrum = plan_.spectra[pulse];
    const int length = plan_.spectrum_length;
    const float scale = scale_;
    const Index sample_count = std::ssize(plan_.sample_columns);
    Chunk chunk;
    for (Index first = 0; first < sample_count; first += sample_chunk_size) {
      const auto count = static_cast<int>(std::min<Index>(sample_chunk_size, sample_count - first));
      const double* coordinates = &plan_.sample_coordinates[first];
      TESSAR_INDEPENDENT
      for (int index = 0; index < count; ++index) {
        const auto [bin, offset] =
            projection::locate_sample(model, spectrum, coordinates[index], length);
        const auto [re, im] =
            projection::compute_sample_factor(model, spectrum, coordinates[index], scale);
        chunk.factor_re[index] = re;
        chunk.factor_im[index] = im;
        chunk.first_cells[index] = bin - projection::leading_tap_count;
        TESSAR_UNROLL
        for (int tap = 0; tap < range_tap_count; ++tap) {
          chunk.taps[tap][index] = projection::compute_tap(model, tap, offset);
        }
      }
      // Neighbouring samples overlap in the spectrum, and loading a part of a recent store stalls.
      constexpr int stride = 16;
      for (int phase = 0; phase < stride; ++phase) {
        for (int index = phase; index < count; index += stride) {
          visit(plan_.sample_columns[first + index],
                Sample(chunk.factor_re[index], chunk.factor_im[index]), chunk, index);
        }
      }
    }
  }

  const ProjectionPlan& plan_;
  float scale_;
  Fft fft_;
  int bin_count_ = plan_.levels[0].bin_count;
  std::vector<float> bin_factors_ = std::vector<float>(bin_count_);
  std::vector<Sample> cells_ = std::vector<Sample>(plan_.spectrum_length);
};
