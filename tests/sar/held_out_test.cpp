// Tests the selection of held-out samples.
#include "sar/validation/held_out.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "sar/validation/fold.hpp"
#include "support/reference.hpp"

namespace tessar::sar {
namespace {

/// Returns a mask in which a sample is measured if `is_kept(row, column)`.
template <class Keeps>
Mask make_mask(Shape shape, const Keeps& is_kept) {
  Mask mask(shape);
  for (Index cell = 0; cell < shape.count_cells(); ++cell) {
    mask.data()[cell] = is_kept(cell / shape.columns, cell % shape.columns) ? 1 : 0;
  }
  return mask;
}

/// The contents of a cross-validation fold.
struct FoldContents {
  Mask training;
  std::vector<Index> validation_indices;
  std::set<GapKind> kinds;
};

FoldContents make_fold(const Mask& mask, int index = 0) {
  const SamplingMask measured = SamplingMask::borrow(mask);
  const DeviceMask view = measured.share_with(nullptr);
  const GapMap gaps(measured);
  const Fold fold(gaps, gaps.select_held_out(index), nullptr, view.get_view());
  return {fold.make_training_mask().to_cells(),
          fold.get_validation_indices().to_vector(),
          {std::from_range, fold.get_validation_kinds().to_vector()}};
}

TEST(GapMap, FoldsPartitionTheMeasuredSamplesOfAnyMask) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Shape shape{static_cast<Index>(1 + random() % 40), static_cast<Index>(1 + random() % 40)};
    const auto draw_dense_bits = [&] {
      const auto half = random();
      return half | random() | 1U;
    };
    const auto rows = draw_dense_bits();
    const auto columns = draw_dense_bits();
    const Mask mask = make_mask(shape, [&](Index row, Index column) {
      const bool is_scattered_gap = trial % 2 == 1 && row + column > 0 && random() % 5 == 0;
      return (rows >> row & columns >> column & 1U) != 0 && !is_scattered_gap;
    });
    const GapMap gaps(SamplingMask::borrow(mask));
    const auto missing = static_cast<double>(shape.count_cells() - count_nonzero(mask));
    EXPECT_EQ(std::reduce(gaps.get_missing_counts().begin(), gaps.get_missing_counts().end()),
              std::max(missing, 1.0));

    const FoldContents fold = make_fold(mask, trial);
    EXPECT_TRUE(std::ranges::is_sorted(fold.validation_indices));
    Mask joined = fold.training.clone();
    for (const Index cell : fold.validation_indices) ++joined.data()[cell];
    EXPECT_TRUE(std::ranges::equal(joined.get_cells(), mask.get_cells()));
  }
}

TEST(GapMap, MissingBurstsHoldOutCompleteBursts) {
  std::mt19937_64 random(2);
  std::vector<std::uint64_t> draws(200);
  std::ranges::generate(draws, [&] { return random(); });
  const Mask mask =
      make_mask({200, 30}, [&](Index row, Index /*column*/) { return draws[row] % 3 != 0; });
  const FoldContents fold = make_fold(mask);
  EXPECT_EQ(fold.kinds, std::set{GapKind::bursts});
  EXPECT_EQ(count_nonzero(fold.training), 30 * count_nonzero(find_measured_rows(fold.training)));
}

TEST(GapMap, LargeFoldScoresOneHeldOutSampleOfEachInterval) {
  const Mask mask = make_mask({800, 600}, [](Index row, Index /*column*/) { return row < 600; });
  const FoldContents fold = make_fold(mask);
  std::vector<Index> held_out;
  for (Index cell = 0; cell < mask.get_shape().count_cells(); ++cell) {
    if (mask.data()[cell] != fold.training.data()[cell]) held_out.push_back(cell);
  }
  constexpr std::size_t interval = 4;
  ASSERT_EQ(held_out.size(), 200 * 600);
  ASSERT_EQ(fold.validation_indices.size(), held_out.size() / interval);
  std::array<int, interval> offset_counts{};
  for (std::size_t i = 0; i < fold.validation_indices.size(); ++i) {
    ++offset_counts.at(fold.validation_indices[i] - held_out[i * interval]);
  }
  for (const int count : offset_counts) EXPECT_NEAR(count, 7500, 300);
}

TEST(GapMap, LongGapHoldsOutAdjacentLines) {
  const Mask mask =
      make_mask({100, 1}, [](Index row, Index /*column*/) { return row < 40 || row >= 60; });
  EXPECT_EQ(make_fold(mask).kinds, std::set{GapKind::hard_bursts});
  EXPECT_EQ(make_fold(mask, 0).validation_indices,
            (std::vector<Index>{60, 61, 62, 63, 64, 65, 66, 67, 68, 69}));
  EXPECT_EQ(make_fold(mask, 1).validation_indices,
            (std::vector<Index>{30, 31, 32, 33, 34, 35, 36, 37, 38, 39}));
}

TEST(GapMap, ExtensionHoldsOutTheOuterQuarterOfEachAxis) {
  const auto is_central = [](Index line) { return line >= 24 && line < 40; };
  const Mask mask = make_mask(
      {64, 64}, [&](Index row, Index column) { return is_central(row) && is_central(column); });
  std::set<std::vector<Index>> distinct_folds;
  for (int index = 0; index < 4; ++index) {
    const FoldContents fold = make_fold(mask, index);
    EXPECT_EQ(count_nonzero(fold.training), 12 * 12);
    distinct_folds.insert(fold.validation_indices);
  }
  EXPECT_EQ(distinct_folds.size(), 4);
  // The mean depths are 12.5 and 2.5 lines, and 9 of 15 missing samples lie in a corner.
  EXPECT_NEAR(GapMap(SamplingMask::borrow(mask)).get_depth_ratios()[to_index(GapKind::hard_bursts)],
              5 * 1.6, 1e-12);
}

TEST(GapMap, HoleHoldsOutAnAdjacentStrip) {
  const Mask mask =
      make_mask({60, 60}, [](Index row, Index column) { return row > 19 || column > 9; });
  const FoldContents fold = make_fold(mask);
  EXPECT_EQ(fold.kinds, std::set{GapKind::hard_scattered});
  const Mask expected =
      make_mask({60, 60}, [](Index row, Index column) { return row > 29 || column > 9; });
  EXPECT_TRUE(std::ranges::equal(fold.training.get_cells(), expected.get_cells()));
}

TEST(GapMap, RandomlyHoppingBandHoldsOutCompleteBursts) {
  std::mt19937_64 random(3);
  std::vector<Index> bands(240);
  std::ranges::generate(bands, [&] { return static_cast<Index>(random() % 4); });
  const Mask mask =
      make_mask({240, 64}, [&](Index row, Index column) { return column / 16 == bands[row]; });
  const FoldContents fold = make_fold(mask);
  EXPECT_EQ(fold.kinds, std::set{GapKind::scattered});
  EXPECT_EQ(count_nonzero(find_measured_rows(fold.training)), 220);
  EXPECT_EQ(count_nonzero(fold.training), 220 * 16);
}

TEST(GapMap, NothingIsHeldOutForFullyAliasedGaps) {
  const Mask comb = make_mask({64, 32}, [](Index row, Index /*column*/) { return row % 2 == 0; });
  const Mask checkerboard =
      make_mask({64, 32}, [](Index row, Index column) { return (row + column) % 2 == 0; });
  EXPECT_TRUE(make_fold(comb).validation_indices.empty());
  EXPECT_TRUE(make_fold(checkerboard).validation_indices.empty());
}

TEST(HoldOutFromSignals, SelectsAnEighthToAHalfOfTheMeasuredSamples) {
  reference::Random random(2);
  const std::array draws{SignalDraw{0, 1}};
  for (int kept = 2; kept <= 100; ++kept) {
    const Measurement measurement(reference::make_random_masks({1, 100}, kept, random),
                                  ComplexMatrix{});
    const Mask held_out = select_signal_samples(measurement, draws, {}, false);
    EXPECT_GE(count_nonzero(held_out), (kept + 7) / 8);
    EXPECT_LE(count_nonzero(held_out), (kept + 1) / 2);
    EXPECT_TRUE(std::ranges::equal(held_out.get_cells(), measurement.get_masks().get_cells(),
                                   std::less_equal{}));
  }
}

}  // namespace
}  // namespace tessar::sar
