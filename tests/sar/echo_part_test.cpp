// Tests the windows of echoes, and the part of a large echo on which models are validated.
#include "sar/validation/echo_part.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <random>

namespace tessar::sar {
namespace {

/// Returns an echo whose sample at each measured cell is (its row + 1, its column).
template <class IsMeasured>
Echo make_indexed_echo(Shape shape, const IsMeasured& is_measured) {
  Echo echo{ComplexMatrix(shape), Mask(shape)};
  for (Index row = 0; row < shape.rows; ++row) {
    for (Index column = 0; column < shape.columns; ++column) {
      if (!is_measured(row, column)) continue;
      echo.samples(row, column) = {static_cast<float>(row + 1), static_cast<float>(column)};
      echo.measured(row, column) = 1;
    }
  }
  return echo;
}

bool is_randomly_kept(Index line) {
  return std::minstd_rand(static_cast<std::uint32_t>(line * line * 7919 + 1))() % 7 != 0;
}

Shape select_part_shape(const Echo& echo, bool keeps_bursts = false) {
  const DeviceEcho view(echo);
  return select_validation_part(view, GapMap(view.measured), Index{128} * 300, keeps_bursts)
      .samples.get_shape();
}

TEST(EchoWindow, CropsOneAxisAndExtendsTheOther) {
  const auto is_measured = [](Index row, Index column) {
    return column >= 0 && column < 7 && (row + 2 * column) % 5 != 0;
  };
  const Echo echo = make_indexed_echo({9, 7}, is_measured);
  const Echo window = copy_echo_window(echo, {2, -3, {4, 12}}).copy_to_host();
  for (Index cell = 0; cell < window.count_cells(); ++cell) {
    const Index row = cell / 12 + 2;
    const Index column = cell % 12 - 3;
    const Sample sample{static_cast<float>(row + 1), static_cast<float>(column)};
    EXPECT_EQ(window.measured.data()[cell] != 0, is_measured(row, column));
    EXPECT_EQ(window.samples.data()[cell], is_measured(row, column) ? sample : Sample{});
  }
}

TEST(ValidationPart, ShortensTheBandBeforeTheAperture) {
  const auto is_measured = [](Index row, Index /*column*/) { return is_randomly_kept(row); };
  EXPECT_EQ(select_part_shape(make_indexed_echo({300, 400}, is_measured)), (Shape{300, 128}));
  const Echo tall = make_indexed_echo({900, 200}, is_measured);
  EXPECT_EQ(select_part_shape(tall), (Shape{300, 128}));
  EXPECT_EQ(select_part_shape(tall, true), (Shape{900, 200}));
}

TEST(ValidationPart, AvoidsBurstsInWhichTheTargetHasFaded) {
  const auto has_notch = [](Index /*row*/, Index column) { return column < 100 || column >= 200; };
  Echo echo = make_indexed_echo({800, 300}, has_notch);
  for (Sample& sample : echo.samples.get_cells().subspan(std::size_t{128} * 300)) sample *= 1e-3F;
  const DeviceEcho view(echo);
  const DeviceEcho part =
      select_validation_part(view, GapMap(view.measured), Index{128} * 300, false);
  EXPECT_EQ(part.samples.get_shape(), (Shape{128, 300}));
  EXPECT_EQ(part.samples.get_host()(0, 0), Sample(1, 0));
}

TEST(ValidationPart, KeepsEveryKindOfGap) {
  const auto has_notch = [](Index /*row*/, Index column) { return column < 100 || column >= 200; };
  EXPECT_EQ(select_part_shape(make_indexed_echo({400, 300}, has_notch)), (Shape{128, 300}));
  const auto lacks_one_frequency = [](Index row, Index column) {
    return is_randomly_kept(row) && column != 2;
  };
  EXPECT_EQ(select_part_shape(make_indexed_echo({300, 400}, lacks_one_frequency)),
            (Shape{300, 400}));
}

}  // namespace
}  // namespace tessar::sar
