// Tests the C++ API through its public header and shared library only.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <tessar/tessar.hpp>

namespace tessar::api {
namespace {

using Sample = std::complex<float>;

template <class T>
std::vector<T> copy_cells(const Result& result) {
  return {result.cells<T>().begin(), result.cells<T>().end()};
}

TEST(Api, CalculatesOnArraysAndMarksNodata) {
  const std::vector<std::uint8_t> a{200, 7, 9, 250};
  const std::vector<std::uint8_t> b{100, 0, 2, 1};
  const std::map<std::string, Input> inputs{{"a", Array(a.data(), 2, 2)},
                                            {"b", Array(b.data(), 2, 2)}};
  EXPECT_EQ(copy_cells<std::uint16_t>(calc("a + b", inputs)),
            (std::vector<std::uint16_t>{300, 7, 11, 251}));
  EXPECT_EQ(calc("a // b", inputs, {"--threads", "1"}).gaps,
            (std::vector<std::uint8_t>{0, 1, 0, 0}));
  EXPECT_EQ(
      copy_cells<float>(calc("max(s)", {{"s", Array(a.data(), 1, 2, 2)}}, {"--type", "Float32"})),
      (std::vector<float>{200, 250}));
  EXPECT_EQ(calc("a + b", inputs, {"--type", "Byte"}).warnings.size(), 1);
}

TEST(Api, ThrowsTheStandardExceptions) {
  const float cell = 1;
  EXPECT_THROW(calc("a +", {{"a", Array(&cell, 1, 1)}}), std::invalid_argument);
  EXPECT_THROW(calc("a", {{"a", Array(&cell, 0, 1)}}), std::invalid_argument);
  EXPECT_THROW(calc("a", {{"a", "no such file.tif"}}), std::runtime_error);
  EXPECT_THROW(image(Array(&cell, 1, 1)), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(simulate({"--size", "2x2"}).cells<float>()),
               std::invalid_argument);
}

TEST(Api, ThrowsAClassForEachKindOfError) {
  const std::vector<float> cells(1 << 16, 1);
  const std::map<std::string, Input> inputs{{"a", Array(cells.data(), 256, 256)}};
  EXPECT_THROW(calc("a +", inputs), UsageError);
  EXPECT_THROW(calc("a", inputs, {"--size", "9"}), UsageError);
  EXPECT_THROW(calc("a", {{"a", ""}}), UsageError);
  EXPECT_THROW(calc("1 + 1", {}, {"--resample", "cubic"}), UsageError);
  EXPECT_THROW(calc("a", {{"a", "no such file.tif"}}), IoError);
  EXPECT_THROW(simulate({"--size", "4096x4096", "--memory", "1M"}), OutOfMemoryError);
  EXPECT_THROW(calc("a", inputs, {"--device", "cuda:999"}), DeviceError);
}

TEST(Api, AcceptsEachFormOfAnOption) {
  const std::vector<std::uint8_t> cells{1, 2, 3, 4};
  const std::map<std::string, Input> inputs{{"a", Array(cells.data(), 2, 2)}};
  for (const Options& options : {Options{"--window", "1", "0", "1", "2", "-q"},
                                 Options{"--window", "1,0,1,2"}, Options{"--window=1 0 1 2"}}) {
    EXPECT_EQ(copy_cells<std::uint8_t>(calc("a", inputs, options)),
              (std::vector<std::uint8_t>{2, 4}));
  }
}

TEST(Api, NamesTheFlagInAnOptionError) {
  for (const auto& [options, expected] : std::map<Options, std::string>{
           {{"--size", "7"}, "--size 7: expected"},
           {{"--size"}, "--size needs a value"},
           {{"--sise", "7x7"}, "unknown option --sise"},
           {{"--snr", "1", "--snr", "2"}, "--snr is given more than once"},
           {{"--carrier", "9GHz", "--start-frequency=8GHz"},
            "--carrier excludes --start-frequency"},
           {{"--hosts", "localhost"}, "--hosts works only on the command line"},
           {{"echo.npy"}, "unexpected argument 'echo.npy'"}}) {
    try {
      simulate(options);
      ADD_FAILURE() << expected;
    } catch (const UsageError& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with(expected)) << error.what();
    }
  }
}

TEST(Api, ImagesAPointAtTheCentreOfEachFrame) {
  const Result echo = simulate({"--target", "point", "--size", "32x8"});
  const Result frames = image(Array(echo.cells<Sample>().data(), 32, 8), {"--frames", "16:8"});
  ASSERT_EQ(std::tuple(frames.layers, frames.rows, frames.columns), std::tuple(3, 16, 8));
  for (int i = 0; const Sample pixel : frames.cells<Sample>()) {
    EXPECT_NEAR(std::abs(pixel), i++ % 128 == 8 * 8 + 4 ? 1 : 0, 1e-5);
  }
}

TEST(Api, FindsTheAtomsOfASignal) {
  const std::vector<double> atoms{1, 0, 0, 0, 2, 0, 0, 1, 1, 1, 1, 1};
  const std::vector<double> signals{0, 6, 0, 5, 0, 0};
  const Result amplitudes =
      omp(Array(atoms.data(), 4, 3), Array(signals.data(), 2, 3), {.atoms = 2});
  EXPECT_EQ(copy_cells<double>(amplitudes), (std::vector<double>{0, 3, 0, 0, 5, 0, 0, 0}));
}

}  // namespace
}  // namespace tessar::api
