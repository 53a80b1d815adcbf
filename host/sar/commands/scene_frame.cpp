// Loads, completes and tapers the samples of one frame.
#include "sar/commands/scene_frame.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "sar/completion/echo_completion.hpp"
#include "sar/geometry/antenna_layout.hpp"
#include "sar/imaging/imaging.hpp"

namespace tessar::sar {
namespace {

/// Returns the size of an echo of `shape` with its mask.
double count_echo_bytes(Shape shape) {
  return static_cast<double>(shape.count_cells()) * (sizeof(Sample) + 1);
}

/// Returns the taper's weight for each of `pulse_count` pulses. A planar scan is tapered along both
/// of its axes.
std::vector<float> compute_pulse_weights(const ProjectionScene& scene, const Taper& taper,
                                         Index pulse_count) {
  if (!scene.scan_shape || scene.scan_shape->count_cells() != pulse_count) {
    return compute_taper_weights(scene.is_open_aperture && !scene.scan_shape ? taper : Taper{},
                                 pulse_count);
  }
  std::vector<float> weights;
  const std::vector<float> x_weights = compute_taper_weights(taper, scene.scan_shape->columns);
  for (const float y_weight : compute_taper_weights(taper, scene.scan_shape->rows)) {
    for (const float x_weight : x_weights) weights.push_back(y_weight * x_weight);
  }
  return weights;
}

/// Returns the taper's weight for each of `frequencies`, by its rank in `band`.
std::vector<float> compute_frequency_weights(const std::vector<double>& frequencies,
                                             io::IndexRange band, const Taper& taper) {
  std::vector<Index> order(band.count);
  std::ranges::iota(order, band.first);
  std::ranges::stable_sort(order, {}, [&](Index index) { return frequencies[index]; });
  const std::vector<float> ranked_weights = compute_taper_weights(taper, band.count);
  std::vector<float> weights(frequencies.size());
  for (Index rank = 0; rank < band.count; ++rank) weights[order[rank]] = ranked_weights[rank];
  return weights;
}

}  // namespace

SceneFrame::SceneFrame(const ProjectionScene& scene, io::IndexRange pulses,
                       const ImageOptions& options, runtime::StageExecutor& executor,
                       const MemoryLimit& memory)
    : scene_(scene),
      pulses_(pulses),
      options_(options),
      executor_(executor),
      memory_(memory),
      geometry_(select_pulse_range(scene.geometry, pulses.first, pulses.count)),
      bands_(pulses.count, {0, std::ssize(geometry_.frequencies)}) {
  if (!scene.bands.empty()) {
    std::copy_n(scene.bands.begin() + pulses.first, pulses.count, bands_.begin());
  }
}

ProjectionProblem SceneFrame::get_problem() const {
  return {geometry_,     scene_.grid,
          scene_.pixels, options_.projection,
          executor_,     memory_.subtract_bytes(count_echo_bytes(echo_.samples.get_shape()))};
}

Echo& SceneFrame::load_echo() {
  if (!echo_.samples.empty()) return echo_;
  const Shape shape = geometry_.get_echo_shape();
  memory_.require_bytes(2 * count_echo_bytes(shape), "an echo of " + shape.to_string());
  Echo echo{ComplexMatrix(shape), Mask(shape)};
  scene_.read_pulses(pulses_.first, echo.samples.get_cells());
  for (Index row = 0; row < shape.rows; ++row) {
    const auto [first, count] = bands_[row];
    for (Index column = first; column < first + count; ++column) {
      echo.measured(row, column) =
          scene_.measured == nullptr ? 1 : (*scene_.measured)(pulses_.first + row, column);
    }
  }
  crop_to_bands(echo);
  echo_ = std::move(echo);
  return echo_;
}

void SceneFrame::crop_to_bands(Echo& echo) {
  Index first = echo.samples.get_column_count();
  Index end = 0;
  for (const io::IndexRange& band : bands_) {
    first = std::min(first, band.first);
    end = std::max(end, band.first + band.count);
  }
  const Shape shape{pulses_.count, end - first};
  if (shape == echo.samples.get_shape()) return;
  Echo cropped{ComplexMatrix(shape), Mask(shape)};
  for (Index row = 0; row < shape.rows; ++row) {
    std::copy_n(&echo.samples(row, first), shape.columns, &cropped.samples(row, 0));
    std::copy_n(&echo.measured(row, first), shape.columns, &cropped.measured(row, 0));
    bands_[row].first -= first;
  }
  echo = std::move(cropped);
  std::vector<double>& frequencies = geometry_.frequencies;
  frequencies = std::vector(frequencies.begin() + first, frequencies.begin() + end);
  for (FrequencySweep& sweep : geometry_.sweeps) {
    sweep.start += sweep.step * static_cast<double>(first);
  }
}

Index SceneFrame::count_gaps() const {
  Index count = 0;
  for (Index row = 0; scene_.measured != nullptr && row < pulses_.count; ++row) {
    const std::span flags = scene_.measured->get_row(pulses_.first + row);
    const io::IndexRange band = scene_.bands.empty() ? io::IndexRange{0, std::ssize(flags)}
                                                     : scene_.bands[pulses_.first + row];
    count += std::ranges::count(flags.subspan(band.first, band.count), 0);
  }
  return count;
}

Json SceneFrame::fill_gaps(Progress& progress) {
  const ImagingMethod& method = resolve_method(options_.imaging);
  const Index gap_count = count_gaps();
  if (!method.reconstructs) {
    if (gap_count > 0) {
      progress.report_note(fmt::format("{} of {} samples are missing, and count as zeros",
                                       gap_count, count_samples()));
    }
    return Json::object();
  }
  const bool is_automatic = &method == &auto_method;
  const auto infer_sampling = [&] {
    return infer_even_sampling(geometry_,
                               is_automatic ? GapInference::thinned : GapInference::any_long_step);
  };
  if (gap_count == 0 && !infer_sampling()) return Json::object();
  try {
    // Loading may crop the frequencies.
    load_echo();
    return complete_samples(infer_sampling(), progress);
  } catch (const MemoryError& error) {
    // With no sample marked as missing, the matched filter is a complete result.
    if (gap_count > 0 || !is_automatic) throw;
    progress.report_warning(
        fmt::format("the uneven steps of the echo are not filled in: {}", error.what()));
    return Json::object();
  }
}

Json SceneFrame::complete_samples(std::optional<EvenSampling> sampling, Progress& progress) {
  if (is_zero(echo_.samples.get_cells())) return Json::object();
  MemoryLimit memory = get_problem().memory;
  Echo expanded;
  if (sampling) {
    const Shape shape = sampling->geometry.get_echo_shape();
    memory.require_bytes(count_echo_bytes(shape), "an echo of " + shape.to_string());
    memory = memory.subtract_bytes(count_echo_bytes(shape));
    expanded = sampling->expand_echo(echo_);
    progress.report_note(fmt::format(
        "the steps are uneven, so the {} samples are treated as a part of {}; {} takes them as "
        "they are",
        echo_.samples.get_shape().to_string(), shape.to_string(),
        option_reference("method", "fft")));
  }
  progress.begin_stage("cross-validation");
  EchoCompletion completion = complete_echo(sampling ? expanded : echo_,
                                            {sampling ? sampling->geometry : geometry_, scene_.grid,
                                             scene_.pixels, options_.projection, executor_, memory},
                                            scene_.domain, options_.imaging, progress);
  if (sampling && completion.samples.empty()) {
    // The image is then divided by the measured samples, so the estimate does not apply to it.
    completion.report["expected_error_db"] = nullptr;
    completion.note = "took the samples as they are: no model predicts those in the long steps";
  }
  progress.report_note(completion.note);
  if (completion.samples.empty()) return std::move(completion.report);
  if (sampling) geometry_ = std::move(sampling->geometry);
  echo_ = make_complete_echo(std::move(completion.samples), false);
  bands_.assign(echo_.samples.get_row_count(), {0, echo_.samples.get_column_count()});
  completion.report["image"] = "completed";
  return std::move(completion.report);
}

PulseReader SceneFrame::make_reader() const {
  const Taper& taper = options_.presentation.taper;
  return [this, is_tapered = taper.kind != Taper::Kind::none,
          pulse_weights = compute_pulse_weights(scene_, taper, std::ssize(bands_)),
          weights = compute_frequency_weights(geometry_.frequencies, bands_[bands_.size() / 2],
                                              taper)](Index first, std::span<Sample> samples) {
    if (echo_.samples.empty()) {
      scene_.read_pulses(pulses_.first + first, samples);
    } else {
      std::copy_n(echo_.samples.get_row(first).data(), samples.size(), samples.data());
    }
    const Index sample_count = std::ssize(weights);
    for (Index row = 0; is_tapered && row < std::ssize(samples) / sample_count; ++row) {
      for (Index i = 0; i < sample_count; ++i) {
        samples[row * sample_count + i] *= pulse_weights[first + row] * weights[i];
      }
    }
  };
}

Index SceneFrame::count_samples() const {
  return std::ranges::fold_left(std::views::transform(bands_, &io::IndexRange::count), Index{0},
                                std::plus{});
}

}  // namespace tessar::sar
