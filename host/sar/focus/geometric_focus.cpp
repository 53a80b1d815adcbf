// Runs the iteration of autofocus.cpp with back-projection and forward projection as its two
// transforms. Large errors would trap it in a local optimum, so it also starts from an aperture
// that grows from the middle pulse, in which each new pulse is matched to the image so far.
#include "sar/focus/geometric_focus.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "sar/focus/corrections.hpp"
#include "sar/focus/focus_report.hpp"
#include "sar/focus/maximum_search.hpp"
#include "sar/focus/pulse_imager.hpp"
#include "sar/focus/spotlight_plane.hpp"

namespace tessar::sar {
namespace {

/// Returns the correction that multiplies each pulse by its entry of `factors`.
PulseImager::PulseCorrection make_phase_correction(std::span<const Sample> factors) {
  return [factors](Index pulse, std::span<Sample> samples) {
    for (Sample& sample : samples) sample *= factors[pulse];
  };
}

/// Returns `count` pulses in the middle of `total`.
io::IndexRange select_middle_pulses(Index total, Index count) {
  return {total / 2 - count / 2, count};
}

/// The sharpness of a sub-aperture's image as a function of its pulses' phase factors.
class ApertureSharpness {
 public:
  ApertureSharpness(const ComplexMatrix& samples, io::IndexRange pulses, const PixelSet& pixels,
                    const ProjectionProblem& problem, Progress& progress)
      : imager_(samples, pulses, pixels, problem, progress), progress_(progress) {
    const ComplexMatrix& image = imager_.form_corrected_image();
    const double energy = compute_energy(image);
    if (energy > 0) mean_power_ = energy / static_cast<double>(image.get_shape().count_cells());
  }

  double measure_sharpness(std::span<const Sample> factors) {
    ComplexMatrix& image = imager_.form_corrected_image(make_phase_correction(factors));
    return sum_over_rows({image.get_row_count(), 4 * image.get_column_count()}, [&](Index row) {
      return apply_entropy_weights(image.get_row(row), mean_power_);
    });
  }

  /// Runs one autofocus iteration. It also gives a phase to each pulse whose factor is 0.
  FocusStep compute_step(std::span<const Sample> factors) {
    const double sharpness = measure_sharpness(factors);
    ComplexMatrix next({1, std::ssize(factors)});
    std::ranges::transform(imager_.correlate_pulses(), next.data(), normalize_phasor);
    return {sharpness, std::move(next)};
  }

  /// Iterates on `factors` in place, and returns the sharpness.
  double maximize_sharpness(std::span<Sample> factors, int max_iteration_count) {
    const FocusStep best = run_sharpness_ascent(
        [&](const DeviceSamples& start) { return compute_step(start.get_host().get_cells()); },
        DeviceSamples::from_values(nullptr, factors),
        {.max_iteration_count = max_iteration_count, .max_stall_count = 1, .min_gain = 1e-4},
        progress_);
    std::ranges::copy(best.factors.get_host().get_cells(), factors.begin());
    return best.sharpness;
  }

  /// Extends the `known_count` factors in the middle of `factors` to all, which are 0 so far.
  void extend_factors(std::span<Sample> factors, Index known_count) {
    const Index total = std::ssize(factors);
    while (known_count < total) {
      // The weighted image predicts the echo only for a fraction of the aperture beyond it.
      known_count = std::min(total, known_count + known_count / 4 + 2);
      const auto [first, count] = select_middle_pulses(total, known_count);
      const FocusStep step = compute_step(factors);
      std::ranges::copy(step.factors.get_host().get_cells().subspan(first, count),
                        factors.begin() + first);
    }
  }

  /// Shifts the scene along cross-range to where it is sharpest, by a phase that is linear in
  /// `angles`. It tries `count` slopes that are `step` cycles per pulse apart.
  void search_slope(std::span<Sample> factors, std::span<const double> angles, double step,
                    Index count) {
    const auto add_slope = [&](double slope) {
      std::vector<Sample> sloped(factors.size());
      std::ranges::transform(factors, angles, sloped.begin(), [&](Sample factor, double angle) {
        return factor * Sample(std::polar(1.0, two_pi * slope * angle));
      });
      return sloped;
    };
    const Objective objective = [&](double slope) { return measure_sharpness(add_slope(slope)); };
    const Index negative_count = count / 2;
    const Maximum coarse =
        scan_for_maximum(objective, -step * static_cast<double>(negative_count), step, count);
    std::ranges::copy(add_slope(refine_maximum(objective, coarse, step, step / 5).argument),
                      factors.begin());
  }

 private:
  PulseImager imager_;
  Progress& progress_;
  double mean_power_ = 1;
};

/// Estimates the phase factors of all pulses of an echo.
class GeometricAutofocus {
 public:
  GeometricAutofocus(const ComplexMatrix& samples, const ProjectionProblem& problem,
                     std::optional<SpotlightPlane> plane, Progress& progress)
      : samples_(samples),
        problem_(problem),
        plane_(std::move(plane)),
        progress_(progress),
        angles_(plane_ ? plane_->pulse_angles : std::vector<double>{}) {
    if (!plane_) angles_.assign_range(std::views::iota(Index{0}, pulse_count_));
  }

  std::vector<Sample> estimate_factors() {
    constexpr int max_iteration_count = 40;
    // The given phases are preferred, since they keep the scene in its position.
    constexpr double min_gain = 1.005;
    std::vector<Sample> grown = grow_aperture();
    ApertureSharpness aperture = open_aperture({0, pulse_count_});
    std::vector<Sample> given(pulse_count_, 1);
    const double given_sharpness = aperture.maximize_sharpness(given, 3);
    const bool uses_grown = aperture.measure_sharpness(grown) > min_gain * given_sharpness;
    std::vector<Sample> factors = std::move(uses_grown ? grown : given);
    aperture.maximize_sharpness(factors, max_iteration_count);
    if (plane_ && !shows_position(pulse_count_)) restore_position(factors);
    return factors;
  }

 private:
  [[nodiscard]] ApertureSharpness open_aperture(io::IndexRange pulses) const {
    return {samples_, pulses, plane_ ? plane_->make_pixels(pulses.count) : problem_.pixels,
            problem_, progress_};
  }

  /// Returns the slope, in cycles per pulse, at which a scatterer migrates by half a range cell
  /// over `count` pulses.
  [[nodiscard]] double compute_slope_step(Index count) const {
    const auto [low, high] = std::ranges::minmax(problem_.geometry.frequencies);
    return (low + high) / (high - low) / 4 / static_cast<double>(count);
  }

  /// Returns whether range migration over `count` pulses shows the scene's cross-range position.
  [[nodiscard]] bool shows_position(Index count) const { return compute_slope_step(count) <= 0.25; }

  /// Returns the factors that result from doubling the aperture until it is complete.
  std::vector<Sample> grow_aperture() {
    constexpr Index min_pulse_count = 16;
    std::vector<Index> counts{pulse_count_};
    while (counts.front() >= 2 * min_pulse_count) {
      counts.insert(counts.begin(), ceil_div(counts.front(), Index{2}));
    }
    std::vector<Sample> factors(pulse_count_);
    Index known_count = 1;
    factors[pulse_count_ / 2] = 1;
    for (const Index count : counts) {
      const io::IndexRange pulses = select_middle_pulses(pulse_count_, count);
      const std::span part = std::span(factors).subspan(pulses.first, count);
      ApertureSharpness aperture = open_aperture(pulses);
      aperture.extend_factors(part, known_count);
      // An iteration on a short aperture is cheap, and the longer ones inherit its errors.
      aperture.maximize_sharpness(part,
                                  static_cast<int>(std::min<Index>(pulse_count_ / count, 20)));
      if (shows_position(count)) {
        const double step = compute_slope_step(count);
        const bool is_first_search = known_count == 1 || !shows_position(known_count);
        aperture.search_slope(part, std::span(angles_).subspan(pulses.first, count), step,
                              is_first_search ? static_cast<Index>(std::ceil(1 / step)) : 5);
      }
      known_count = count;
    }
    return factors;
  }

  /// Keeps the scene in position, or centres it, as autofocus does in the Fourier model.
  void restore_position(std::span<Sample> factors) const {
    const Autofocus autofocus(DeviceSamples::borrow(samples_));
    const std::vector<Sample> ramp =
        autofocus.restore_scene_position(DeviceSamples::from_values(nullptr, factors))
            .ramp.to_vector();
    std::ranges::transform(factors, ramp, factors.begin(), std::multiplies{});
  }

  const ComplexMatrix& samples_;
  const ProjectionProblem& problem_;
  std::optional<SpotlightPlane> plane_;
  Progress& progress_;
  Index pulse_count_ = samples_.get_row_count();
  std::vector<double> angles_;  ///< The coordinate of each pulse, in units of the mean step.
};

/// Returns the plane for an image of `problem` whose strongest pixel is `peak`, if there is one.
std::optional<SpotlightPlane> select_focus_plane(const ProjectionProblem& problem, Pixel peak) {
  const PixelSet& pixels = problem.pixels;
  const Position peak_position = locate_image_pixel(pixels, peak);
  const Position centre = locate_image_pixel(
      pixels, {pixels.layer_count / 2 * pixels.shape.rows + pixels.shape.rows / 2,
               pixels.shape.columns / 2});
  return find_spotlight_plane(problem.geometry, std::isnan(centre[0]) ? peak_position : centre,
                              peak_position);
}

/// Removes the common phase of `factors`, and sets those of the missing pulses of `samples` to 1.
void remove_common_phase(std::span<Sample> factors, const ComplexMatrix& samples) {
  for (Index pulse = 0; pulse < std::ssize(factors); ++pulse) {
    if (is_zero(samples.get_row(pulse))) factors[pulse] = 0;
  }
  const Sample common = normalize_phasor(std::accumulate(factors.begin(), factors.end(), Sample{}));
  for (Sample& factor : factors) factor = normalize_phasor(factor * std::conj(common));
}

/// Returns whether `image`, which has `entropy`, is better than the image that `before` describes.
bool is_improvement(const ImageMetrics& before, const ComplexMatrix& image, double entropy) {
  // With few range cells, free phases gain this much by moving the energy into a false point.
  constexpr double min_certain_gain = 0.5;
  constexpr double min_peak_ratio = 0.7;
  const double peak = std::abs(image(before.peak_pixel.row, before.peak_pixel.column));
  return before.entropy - entropy >
         (peak >= min_peak_ratio * before.peak ? min_entropy_gain : min_certain_gain);
}

}  // namespace

runtime::Json focus_through_geometry(Echo& echo, const ProjectionProblem& problem,
                                     const FocusOptions& options, Progress& progress) {
  if (!options.autofocus) return {};
  if (const auto [low, high] = std::ranges::minmax(problem.geometry.frequencies); low == high) {
    throw UsageError("{} needs more than one frequency; with one, the phases are the whole image",
                     option_reference("autofocus"));
  }
  progress.begin_stage("focusing");
  const ImageMetrics before =
      measure_image(PulseImager(echo.samples, problem, progress).form_corrected_image());
  std::vector<Sample> factors(echo.samples.get_row_count(), 1);
  if (before.peak > 0) {
    factors = GeometricAutofocus(echo.samples, problem,
                                 select_focus_plane(problem, before.peak_pixel), progress)
                  .estimate_factors();
    remove_common_phase(factors, echo.samples);
  }
  const PulseImager::PulseCorrection correction = make_phase_correction(factors);
  PulseImager imager(echo.samples, problem, progress);
  const ComplexMatrix& image = imager.form_corrected_image(correction);
  const double entropy = measure_image(image).entropy;
  const bool is_sharper = is_improvement(before, image, entropy);

  Corrections corrections{.phases = std::vector<double>(factors.size()),
                          .entropy_before = before.entropy,
                          .entropy_after = is_sharper ? entropy : before.entropy,
                          .applied = {{"autofocus", is_sharper}}};
  for (Index pulse = 0; is_sharper && pulse < std::ssize(factors); ++pulse) {
    correction(pulse, echo.samples.get_row(pulse));
    corrections.phases[pulse] = std::arg(factors[pulse]);
  }
  report_corrections(corrections, echo.has_gaps(), progress);
  return serialize_corrections(corrections);
}

}  // namespace tessar::sar
