// The option table of the command that forms images.
#include <fmt/ranges.h>

#include <cmath>

#include "options/sar/echo_options.hpp"
#include "options/sar/geometry_options.hpp"
#include "options/sar/radar_parsers.hpp"
#include "options/sar/sar_options.hpp"
#include "sar/joint/continuation.hpp"

namespace tessar::options {
namespace {

/// The limit of the option `oversample`. The joint solver's run time grows with its cube.
constexpr int max_oversampling = 16;
constexpr int max_upsampling = 64;

/// Parses a radial velocity, or "search" or "auto" to have it estimated.
sar::VelocityOption parse_velocity(std::string_view text) {
  if (text.find_first_of("0123456789") != std::string_view::npos) return {parse_speed(text)};
  return parse_choice<sar::VelocityOption>(text, {{"search", {}}, {"auto", {}}},
                                           "search, or a speed such as 120 or -35.5m/s");
}

/// Parses the dynamic range that the joint solver models, in dB below the peak.
double parse_strength(std::string_view text) {
  const std::string expected = fmt::format("from {} to {} dB below the peak, such as 50",
                                           sar::min_strength, sar::max_strength);
  const double strength = parse_quantity(text, {{"db", 1}}, expected);
  if (strength < sar::min_strength || strength > sar::max_strength) throw_expected(expected);
  return strength;
}

sar::Texture parse_texture(std::string_view text) {
  for (const auto texture :
       {sar::Texture::isolated, sar::Texture::points, sar::Texture::mixed, sar::Texture::clutter}) {
    if (to_lower_case(text) == sar::get_texture_name(texture)) return texture;
  }
  throw_expected("isolated, points, mixed or clutter");
}

/// Parses the factor by which both axes are extended, or BURSTSxFREQUENCIES with one for each.
sar::ExtrapolationFactors parse_extrapolation(std::string_view text) {
  constexpr double max_factor = 16;
  const std::string expected =
      fmt::format("a factor from 1 to {}, or BURSTSxFREQUENCIES such as 1x2.5", max_factor);
  const auto parse_factor = [&](std::string_view part) {
    const double factor = parse_quantity(part, {}, expected);
    if (factor < 1 || factor > max_factor) throw_expected(expected);
    return factor;
  };
  const auto [bursts, frequencies] = split_pair(text, "xX").value_or(TextPair{text, text});
  return {parse_factor(bursts), parse_factor(frequencies)};
}

/// Parses the name of a sidelobe window, or "taylor:DB" with a sidelobe level.
sar::Taper parse_taper(std::string_view text) {
  using Kind = sar::Taper::Kind;
  constexpr std::string_view expected =
      "none, hann, hamming, taylor, or taylor:DB with 20 to 80 dB";
  const std::string name = to_lower_case(text);
  for (const Kind kind : {Kind::none, Kind::hann, Kind::hamming, Kind::taylor}) {
    if (name == sar::get_taper_name(kind)) return {kind};
  }
  if (!name.starts_with("taylor:")) throw_expected(expected);
  const double level_db =
      std::abs(parse_quantity(text.substr(text.find(':') + 1), {{"db", 1}}, expected));
  if (level_db < 20 || level_db > 80) throw_expected(expected);
  return {Kind::taylor, level_db};
}

/// Parses LENGTH[:STEP]: the bursts per image, and the bursts from one image to the next.
sar::FrameLayout parse_frames(std::string_view text) {
  const auto [length, step] = split_pair(text, ":").value_or(TextPair{text, text});
  return {parse_axis_length(length), parse_axis_length(step)};
}

/// Parses how many bursts and frequencies to keep, as counts or percentages.
sar::Subsampling parse_keep(std::string_view text) {
  constexpr std::string_view expected =
      "BURSTSxFREQUENCIES such as 900x450, or a percentage such as 50%";
  const auto parse_amount = [&](std::string_view part) -> sar::KeepAmount {
    const bool is_percent = part.ends_with('%');
    const double value = parse_quantity(part, {{"%", 1}}, expected);
    if (value <= 0 ||
        (is_percent ? value > 100 : value != std::floor(value) || value > sar::max_dimension)) {
      throw_expected(expected);
    }
    return {value, is_percent};
  };
  const auto [bursts, frequencies] = split_pair(text, "xX").value_or(TextPair{text, text});
  if (bursts == text && !text.ends_with('%')) throw_expected(expected);
  return {parse_amount(bursts), parse_amount(frequencies)};
}

/// Lets the option `name` also take "search", which sets `is_searched`. The option then has the
/// value `placeholder` until the search replaces it.
void allow_search(OptionTable& table, std::string_view name, bool& is_searched,
                  std::string_view placeholder) {
  Option& option = table.get_option(name);
  option.value_syntax += "|search";
  option.setter = [set_number = option.setter, &is_searched, placeholder](std::string_view text) {
    is_searched = to_lower_case(text) == "search";
    set_number(is_searched ? placeholder : text);
  };
}

}  // namespace

void add_image_options(OptionTable& table, sar::ImageOptions& options) {
  using enum ValueType;
  table.command = "sar-cs-image";
  table.summary =
      "Forms a SAR or ISAR image from a stepped-frequency or FMCW echo that may have gaps.\n"
      "In a pair of sizes, the number of bursts comes first.";
  table.examples = R"(Other commands, each with its own --help:
  sar-cs-image simulate -o ECHO
  sar-cs-image compare IMAGE REFERENCE
  sar-cs-image sweep ECHO -o TABLE.csv

Examples:
  sar-cs-image echo.mat -o image.tif --preview image.png
  sar-cs-image echo.npy --keep 900x450 --atoms 100 -o sparse.npy --scatterers points.csv
  sar-cs-image profiles.mat --range-compressed --keep 50% --preview image.png --range -40:0
  sar-cs-image moving.mat --align --frames 128:32 --taper taylor --upsample 2 -o frames.npy
  sar-cs-image sweep*.s2p --variable S21 --rail -0.5:0.5 --grid -1:1:0.01,1:3:0.01 -o rail.npz
  sar-cs-image scene.cphd --dem dem.tif -o scene.tif
  sar-cs-image pass1/*.mat -o 'images/{name}.tif' --hosts localhost,node2,node3 --interface eth1)";
  sar::EchoOptions& echo = options.echo;
  add_echo_options(table, echo);
  table.section = "Input";
  table.add_flag("focused", echo.focused,
                 "The file is already an image: convert, autofocus, plot, measure");
  // clang-format off
  table.get_option("focused").excludes = {"method", "atoms", "keep", "mask", "save-mask", "snr", "range-compressed",
      "burst-index", "frequency-index", "azimuth-matrix", "range-matrix", "strength", "segments",
      "texture", "oversample", "extrapolate", "velocity", "align", "keystone", "taper", "frames"};
  // clang-format on

  add_antenna_options(table, echo.antennas);
  allow_search(table, "angle-step", options.searches.angle_step, "1");
  allow_search(table, "delay", options.searches.delay, "0");
  add_grid_options(table, options.grid, options.projection);
  table.section = "CPHD";
  table.add_option("channel", string, "NAME", assign_to(echo.channel), "Channel to read",
                   "the reference channel");
  add_map_options(table, options.map);

  table.section = "Experiments";
  table.add_option("keep", fraction, "MxN|P%", assign_to(echo.keep, parse_keep),
                   "Keep this many randomly chosen bursts and frequencies");
  table.add_option("mask", matrix, "FILE", assign_to(echo.mask),
                   "Keep the samples where this matrix is not zero");
  table.add_number("snr", "DB", echo.snr_db, parse_decibels, "Add white noise");
  table.add_number("seed", "N", echo.seed, parse_seed, "Random seed for subsampling and noise",
                   "0");
  table.add_path("save-mask", "FILE", options.save_mask,
                 "Write the mask of the samples that were used");

  table.section = "Method";
  sar::ImagingOptions& imaging = options.imaging;
  table.add_option("method", string, fmt::to_string(fmt::join(get_method_names(), "|")),
                   assign_to(imaging.method, parse_method),
                   "auto selects by cross-validation; omp gives a sparse image", "auto");
  table.add_option("atoms", dimensions, "K|AZIMUTHxRANGE",
                   assign_to(imaging.atoms, parse_atom_counts), "Atoms per line; implies omp",
                   "by cross-validation");
  table.add_number(
      "strength", "DB", imaging.joint.strength, parse_strength,
      "Dynamic range to model below the peak; implies joint,\nand skips cross-validation",
      "by cross-validation");
  table.add_integer("segments", imaging.joint.segments, {1, sar::max_dimension},
                    "Number of burst ranges with separate scenes; implies joint",
                    "by cross-validation, or 1");
  table.add_option("texture", string, "isolated|points|mixed|clutter",
                   assign_to(imaging.joint.texture, parse_texture), "Scene prior; implies joint",
                   "by cross-validation, or mixed");
  table.add_integer("oversample", imaging.oversample, {1, max_oversampling},
                    "Form the sparse image on a grid N times as fine");
  table.add_option(
      "extrapolate", dimensions, "FACTOR", assign_to(imaging.extrapolation, parse_extrapolation),
      "Predict an aperture and a band FACTOR times as wide;\n1x2 extends only the band");

  table.section = "Focusing (a correction is applied only if it sharpens the image)";
  sar::FocusOptions& focus = options.focus;
  table.add_number("velocity", "M/S|search", focus.velocity, parse_velocity,
                   "Compensate a radial velocity; needs the frequencies and PRF");
  table.add_flag("align", focus.align, "Align the bursts in range, then autofocus");
  table.add_flag("autofocus", focus.autofocus, "Correct each burst's phase to minimize entropy");
  table.add_flag("keystone", focus.keystone, "Correct range migration; needs the frequencies");

  table.section = "Presentation";
  table.add_option("taper", interval, "hann|hamming|taylor[:DB]",
                   assign_to(options.presentation.taper, parse_taper),
                   "Window that lowers the sidelobes", "none");
  table.add_integer("upsample", options.presentation.upsample, {1, max_upsampling},
                    "Interpolate to N times as many pixels per axis");
  table.add_option("frames", interval, "LENGTH:STEP", assign_to(options.frames, parse_frames),
                   "Form an image of LENGTH bursts every STEP bursts");

  table.section = "Output";
  table.add_path(
      "output,o", "IMAGE", options.output,
      ".tif, .npy, or .npz or .mat with the axes;\nwith {name} in it, one for each ECHO");
  table.add_path("scatterers", "FILE.csv", options.scatterers,
                 "Fit point scatterers, and list them with standard errors");
  table.add_integer("points", options.point_count, {1, sar::point_count_limit},
                    "Number of scatterers to list", "until the residual is noise");
  table.add_job_options(options.common, image_range_unit, default_image_range);
}

void reject_batch(const sar::ImageOptions& options) {
  if (sar::is_batch(options)) {
    throw UsageError("{{name}} works only on the command line; make one call for each echo");
  }
}

}  // namespace tessar::options
