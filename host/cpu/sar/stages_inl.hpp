// The stages of an FFT with one signal in each lane, so that it needs no shuffle.

using Stage = ConvolutionPlan::Stage;

/// Calls `step.run_radix<radix>()` for a radix of 2, 3, 4, 5 or 8. Steps are function objects
/// because GCC compiles a generic lambda for the baseline instruction set, despite target pragmas.
template <class Step>
void dispatch_radix(int radix, const Step& step) {
  switch (radix) {
    case 2:
      return step.template run_radix<2>();
    case 3:
      return step.template run_radix<3>();
    case 4:
      return step.template run_radix<4>();
    case 5:
      return step.template run_radix<5>();
    default:
      return step.template run_radix<8>();
  }
}

/// Loads the inputs ("legs") of one butterfly, which are `pitch` cells apart.
template <int Radix>
TESSAR_INLINE std::array<Complex, Radix> load_legs(const Complex* first, Index pitch) {
  std::array<Complex, Radix> legs{};
  TESSAR_UNROLL
  for (int leg = 0; leg < Radix; ++leg) legs[leg] = first[leg * pitch];
  return legs;
}

/// Stores the outputs of one butterfly from `first` on, `pitch` cells apart.
template <std::size_t Radix>
TESSAR_INLINE void store_legs(const std::array<Complex, Radix>& legs, Complex* first, Index pitch) {
  TESSAR_UNROLL
  for (int leg = 0; leg < int{Radix}; ++leg) first[leg * pitch] = legs[leg];
}

/// Applies the conjugate `twiddles` and the inverse DFT to one butterfly's `legs`.
template <std::size_t Radix>
TESSAR_INLINE void merge_legs(std::array<Complex, Radix>& legs, const Sample* twiddles) {
  TESSAR_UNROLL
  for (int leg = 1; leg < int{Radix}; ++leg) {
    legs[leg] = multiply_conjugate(splat(twiddles[leg - 1]), legs[leg]);
  }
  compute_dft<true>(legs);
}

/// One decimation-in-frequency stage of the forward transform.
struct Split {
  const Stage& stage;
  const Complex* from;
  Complex* to;
  Index to_pitch;

  template <int Radix>
  HWY_NOINLINE void run_radix() const {
    const Index stride = stage.stride;
    const Sample* twiddles = stage.twiddles.data();
    const auto [ignored, source, target, pitch] = *this;
    for (Index offset = 0; offset < stride; ++offset, twiddles += Radix - 1) {
      auto legs = load_legs<Radix>(source + offset, stride);
      compute_dft<false>(legs);
      TESSAR_UNROLL
      for (int leg = 1; leg < Radix; ++leg) legs[leg] = splat(twiddles[leg - 1]) * legs[leg];
      store_legs(legs, target + offset, pitch);
    }
  }
};

/// The inverse of `Split`, in place and unscaled.
struct Merge {
  const Stage& stage;
  Complex* cells;

  template <int Radix>
  HWY_NOINLINE void run_radix() const {
    const Index stride = stage.stride;
    const Sample* twiddles = stage.twiddles.data();
    for (Complex *cell = cells, *end = cells + stride; cell < end; ++cell, twiddles += Radix - 1) {
      auto legs = load_legs<Radix>(cell, stride);
      merge_legs(legs, twiddles);
      store_legs(legs, cell, stride);
    }
  }
};
