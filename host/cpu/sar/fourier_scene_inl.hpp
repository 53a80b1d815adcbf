// Updates a group's correlations with a Fourier dictionary by two FFTs per step.
//
// The Gram matrix G of `kept` samples out of `size` is a projection times size / kept. So
// correlations c equal G s for the scene s = c kept / size, and a step changes s only at the chosen
// atoms. Only s is stored, and rounding errors do not pile up in c.

/// Tracks the residuals of one OMP problem per SIMD lane, and correlates them with all atoms by
/// FFT.
class FourierScene {
 public:
  explicit FourierScene(const OmpBatch& batch)
      : batch_(batch),
        convolver_(batch.dictionary.size),
        scene_(convolver_.get_length()),
        selected_values_(batch.limits.atoms) {
    masks_.fill(-1);
  }

  /// Initializes the scene from the current correlations in `rows`.
  void start_problems(const Group& group, const GramRows& rows) {
    if (group.mask != masks_) load_kernels(group.mask);
    const int size = batch_.dictionary.size;
    PerLane<float> sample_fractions{};
    for (int lane = 0; lane < lanes; ++lane) {
      const int kept = group.running[lane] ? batch_.dictionary.samples[masks_[lane]] : 0;
      sample_fractions[lane] = static_cast<float>(kept) / static_cast<float>(size);
    }
    for (int first = 0; first < size; first += lanes) {
      for (int lane = 0; lane < lanes; ++lane) {
        for (int atom = first; atom < std::min(size, first + lanes); ++atom) {
          set_lane(scene_[atom], lane, rows.at(lane, atom) * sample_fractions[lane]);
        }
      }
    }
    cached_count_ = 0;
  }

  /// Updates the residuals for `changes` in the amplitudes of the `chosen` selected atoms, and
  /// writes each lane's best next atom to `pivots`.
  void update_residuals(const Group& group, const Complex* changes, int chosen, Pivots& pivots) {
    Complex* scene = scene_.data();
    for (; cached_count_ < chosen; ++cached_count_) {
      for (int lane = 0; lane < lanes; ++lane) {
        set_lane(selected_values_[cached_count_], lane,
                 get_lane(scene[group.atoms[cached_count_][lane]], lane));
      }
    }
    for (int i = 0; i < chosen; ++i) selected_values_[i] = selected_values_[i] - changes[i];
    for (int i = 0; i < chosen; ++i) {
      const Complex& values = selected_values_[i];
      const PerLane<int>& atoms = group.atoms[i];
      TESSAR_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        set_lane(scene[atoms[lane]], lane, get_lane(values, lane));
      }
    }
    convolver_.find_strongest(scene, batch_.tie_weights, pivots);
  }

 private:
  /// Gives the convolver, in each lane, the Gram vector of that lane's mask.
  void load_kernels(const PerLane<int>& masks) {
    masks_ = masks;
    const int size = batch_.dictionary.size;
    const int length = convolver_.get_length();
    for (int position = 0; position < length; ++position) {
      scene_[position] = splat(0.0F, 0.0F);
      const int lag = find_lag(position, size, length);
      for (int lane = 0; lag >= 0 && lane < lanes; ++lane) {
        const Index offset = batch_.dictionary.get_gram_offset(masks[lane], 0) + lag;
        set_lane(scene_[position], lane, {batch_.gram_re[offset], batch_.gram_im[offset]});
      }
    }
    convolver_.set_kernel(scene_.data());
    std::fill(&scene_[size], &scene_[length], splat(0.0F, 0.0F));
  }

  const OmpBatch& batch_;
  LaneConvolver convolver_;
  Vectors<Complex> scene_;
  Vectors<Complex> selected_values_;  ///< The scene at the first `cached_count_` chosen atoms.
  int cached_count_ = 0;
  PerLane<int> masks_{};  ///< The masks whose kernels are loaded in the convolver.
};
