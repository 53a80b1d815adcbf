// Tests every back end's Fourier imaging and sorting.
#include <gtest/gtest.h>

#include <algorithm>

#include "sar/model/device_algebra.hpp"
#include "support/each_backend.hpp"
#include "support/reference.hpp"

namespace tessar::transform_test {
namespace {

using namespace reference;  // NOLINT(*-using-namespace)

TESSAR_ON_EACH_BACKEND(Transform);
TESSAR_ON_EACH_BACKEND(Argsort);

/// Returns the reference 1-D image of `values`, as NumPy's fftshift(ifft(values)) does.
Vector compute_image(const Vector& values) {
  Vector scene = compute_dft(values, 1);
  for (Number& cell : scene) cell /= static_cast<double>(scene.size());
  std::ranges::rotate(scene, scene.end() - std::ssize(scene) / 2);
  return scene;
}

TEST_P(Transform, MatchesTheDefinitionAlongOneSideAndBoth) {
  Random rng(1);
  for (const auto& [height, width] : {std::pair{1, 1}, {1, 9}, {9, 1}, {32, 64}, {67, 53}}) {
    std::vector<Vector> rows(height);
    for (Vector& row : rows) row = make_gaussian_vector(width, rng);
    const ComplexMatrix samples = make_matrix(rows);
    std::ranges::transform(rows, rows.begin(), compute_image);
    const ComplexMatrix profiles = make_matrix(rows);
    const auto form_image = [&](const ComplexMatrix& input, Axes along) {
      return sar::compute_fourier_image(
                 DeviceSamples::borrow(input).share_with(get_sar_kernels().get_accelerator()),
                 along)
          .to_host();
    };
    const ComplexMatrix one_side = form_image(profiles, Axes::columns);
    const ComplexMatrix both = form_image(samples, Axes::both);
    for (int column = 0; column < width; ++column) {
      const Vector expected = compute_image(get_column(profiles, column));
      EXPECT_LT(compute_relative_error(get_column(one_side, column), expected), 2e-6);
      EXPECT_LT(compute_relative_error(get_column(both, column), expected), 2e-6);
    }
  }
}

TEST_P(Argsort, PutsTheStrongestFirstAndKeepsTiesInOrder) {
  EXPECT_EQ(get_sar_kernels().argsort_descending(std::vector{1.0F, 5.0F, 1.0F, 9.0F, 5.0F}),
            (std::vector{3, 1, 4, 0, 2}));
  EXPECT_TRUE(get_sar_kernels().argsort_descending({}).empty());

  Random rng(2);
  const std::vector<int> indices = sample_indices(50000, 50000, rng);
  std::vector<float> strengths(indices.size());
  for (int position = 0; position < std::ssize(indices); ++position) {
    strengths[indices[position]] = static_cast<float>(60000 - position);
  }
  EXPECT_EQ(get_sar_kernels().argsort_descending(strengths), indices);
}

}  // namespace
}  // namespace tessar::transform_test
