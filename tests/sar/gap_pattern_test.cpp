// Tests the classification of gaps.
#include "sar/model/gap_pattern.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/reference.hpp"

namespace tessar::sar {
namespace {

/// Classifies a mask of `size` samples in which sample i is measured if `is_kept(i)`.
template <class Keeps>
GapPattern classify_mask(Index size, Keeps is_kept) {
  Mask mask({1, size});
  for (Index i = 0; i < size; ++i) mask(0, i) = is_kept(i) ? 1 : 0;
  return classify_gaps(mask);
}

TEST(GapPattern, ClassifiesAmbiguousMasks) {
  const GapPattern alternate = classify_mask(8, [](Index i) { return i % 2 == 0; });
  EXPECT_EQ(alternate.kind, GapPattern::Kind::regular);
  EXPECT_NEAR(alternate.coherence, 1, 1e-6);
  EXPECT_NEAR(classify_mask(99, [](Index i) { return i % 3 != 0; }).coherence, 0.5, 1e-6);
  EXPECT_EQ(classify_mask(200, [](Index i) { return i < 50 || i >= 90; }).kind,
            GapPattern::Kind::long_gap);
  EXPECT_EQ(classify_mask(200, [](Index i) { return i >= 30; }).kind, GapPattern::Kind::long_gap);
  EXPECT_EQ(classify_mask(64, [](Index i) { return i >= 24 && i < 40; }).kind,
            GapPattern::Kind::long_gap);
  EXPECT_EQ(classify_mask(200, [](Index i) { return i < 50 || i >= 52; }).kind,
            GapPattern::Kind::random);
}

TEST(GapPattern, RandomMasksHaveFewFalseAlarms) {
  reference::Random random(1);
  int false_alarm_count = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const int size = std::uniform_int_distribution(16, 600)(random);
    const int kept = std::uniform_int_distribution(size / 4, size)(random);
    false_alarm_count +=
        classify_gaps(reference::make_random_masks({1, size}, kept, random)).kind ==
                GapPattern::Kind::random
            ? 0
            : 1;
  }
  EXPECT_LE(false_alarm_count, 4);
}

}  // namespace
}  // namespace tessar::sar
