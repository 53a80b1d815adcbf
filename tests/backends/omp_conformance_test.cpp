// Tests every back end's OMP against support/reference.hpp.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "cpu/sar/dictionaries.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "support/each_backend.hpp"
#include "support/reference.hpp"

namespace tessar::omp_test {
namespace {

using namespace reference;  // NOLINT(*-using-namespace)

TESSAR_ON_EACH_BACKEND(Omp);

/// Runs a single OMP pass over `signals` on the back end `kernels`.
OmpResult solve_pass(SarKernels& kernels, const Dictionary& dictionary,
                     const std::vector<Vector>& signals, OmpLimits limits) {
  Progress progress_sink;
  const std::array passes{OmpPass{&dictionary, limits}};
  return kernels.solve_omp(make_matrix(signals), passes, progress_sink);
}

Vector apply_mask(Vector signal, std::span<const std::uint8_t> mask) {
  for (std::size_t t = 0; t < mask.size(); ++t) signal[t] *= mask[t];
  return signal;
}

/// Returns a scene that is nonzero at `atoms`, with magnitudes from 0.2 to 1 times `scale`.
Vector make_sparse_scene(int size, const std::vector<int>& atoms, double scale, Random& rng) {
  std::uniform_real_distribution<double> uniform(0.2, 1);
  Vector scene(size);
  for (const int atom : atoms) {
    const double amplitude = scale * uniform(rng);
    scene[atom] = std::polar(amplitude, 8 * uniform(rng));
  }
  return scene;
}

/// Returns the DFT of `scene` at the samples that `mask` keeps, and zero elsewhere.
Vector sample_scene(const Vector& scene, std::span<const std::uint8_t> mask) {
  Vector signal(mask.size());
  for (int atom = 0; atom < std::ssize(scene); ++atom) {
    if (scene[atom] == 0.0) continue;
    const Vector values = make_fourier_atom(mask, atom);
    for (std::size_t t = 0; t < mask.size(); ++t) signal[t] += scene[atom] * values[t];
  }
  return signal;
}

/// Expects OMP with `limit` atoms to recover `scene` exactly from its samples under `mask`.
void expect_recovered(SarKernels& kernels, const Mask& mask, const Vector& scene, int limit) {
  const auto result = solve_pass(kernels, cpu::make_fourier_dictionary(mask),
                                 {sample_scene(scene, mask.get_row(0))}, {limit});
  EXPECT_LT(compute_relative_error(get_column(result.solution, 0), scene), 1e-5);
  EXPECT_EQ(result.outcomes[0][0].atoms, std::ssize(scene) - std::ranges::count(scene, 0.0));
  EXPECT_EQ(result.outcomes[0][0].stop, StopReason::exact_fit);
}

/// Expects OMP on noise to match the reference. Noise has no sparse solution, so every selection
/// and every refit affects the result.
void expect_like_reference(SarKernels& kernels, const Mask& masks, int signal_count, int atoms) {
  Random rng(masks.get_column_count());
  const auto get_mask = [&](int signal) { return masks.get_row(signal % masks.get_row_count()); };
  std::vector<Vector> signals;
  signals.reserve(signal_count);
  for (int i = 0; i < signal_count; ++i) {
    signals.push_back(apply_mask(
        make_gaussian_vector(static_cast<int>(masks.get_column_count()), rng), get_mask(i)));
  }
  const auto result = solve_pass(kernels, cpu::make_fourier_dictionary(masks), signals, {atoms});
  Atoms dictionary;
  for (int i = 0; i < signal_count; ++i) {
    if (i < masks.get_row_count()) dictionary = make_fourier_atoms(get_mask(i));
    EXPECT_LT(compute_relative_error(get_column(result.solution, i),
                                     solve_omp(dictionary, signals[i], atoms)),
              1e-4)
        << "size " << masks.get_column_count() << ", signal " << i;
    EXPECT_EQ(result.outcomes[0][i].atoms, atoms);
    EXPECT_EQ(result.outcomes[0][i].stop, StopReason::atom_limit);
  }
}

TEST_P(Omp, MatchesTheReferenceAtEvenOddAndPrimeSizes) {
  Random rng(1);
  for (const int size : {2, 3, 7, 16, 45, 64, 97, 100, 128, 256, 375, 469, 512}) {
    const int kept = std::max(2, size * 3 / 4);
    expect_like_reference(get_sar_kernels(), make_random_masks({1, size}, kept, rng), 3,
                          std::min(kept / 2, 44));
  }
}

TEST_P(Omp, MatchesTheReferenceWithMoreProblemsThanRunAtOnce) {
  Random rng(2);
  expect_like_reference(get_sar_kernels(), make_random_masks({1, 61}, 40, rng), 37, 9);
}

TEST_P(Omp, MatchesTheReferenceWithAMaskForEachSignal) {
  Random rng(3);
  expect_like_reference(get_sar_kernels(), make_random_masks({19, 96}, 70, rng), 19, 33);
}

TEST_P(Omp, MatchesTheReferenceAtEachCountThatChangesTheLayout) {
  Random rng(16);
  const Mask mask = make_random_masks({1, 256}, 230, rng);
  for (const int atoms : {1, 4, 5, 16, 17, 100, 128, 129}) {
    expect_like_reference(get_sar_kernels(), mask, 1, atoms);
  }
}

/// This test launches each GPU kernel with little work, so that it can run under a race checker.
TEST_P(Omp, RunsEveryKernelBriefly) {
  Random rng(17);
  for (const int size : {256, 512, 1024, 2048, 4096, 8192, 16384, 8209}) {
    const Mask mask = make_random_masks({1, size}, size * 7 / 8, rng);
    const Vector scene =
        make_sparse_scene(size, sample_indices(size == 512 ? 20 : 3, size, rng), 1, rng);
    for (const int limit : {30, 200}) expect_recovered(get_sar_kernels(), mask, scene, limit);
  }
}

TEST_P(Omp, MatchesTheReferenceWithAFactorTooLargeForSharedMemory) {
  Random rng(4);
  expect_like_reference(get_sar_kernels(), make_random_masks({1, 384}, 340, rng), 3, 250);
}

TEST_P(Omp, RecoversSparseScenesWithEveryKernelSize) {
  Random rng(5);
  for (const int size : {127, 256, 512, 1000, 1024, 2048, 2039, 4096, 3001, 8192, 16384, 8209}) {
    SCOPED_TRACE(size);
    expect_recovered(
        get_sar_kernels(), make_random_masks({1, size}, size * 7 / 8, rng),
        make_sparse_scene(size, sample_indices(size < 200 ? 20 : 40, size, rng), 1, rng), 60);
  }
}

TEST_P(Omp, RecoversSeededRandomScenes) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random rng(seed);
    const int size = std::uniform_int_distribution(40, 300)(rng);
    const int kept = std::uniform_int_distribution(size * 2 / 3, size)(rng);
    const int count = std::uniform_int_distribution(1, kept / 10)(rng);
    expect_recovered(get_sar_kernels(), make_random_masks({1, size}, kept, rng),
                     make_sparse_scene(size, sample_indices(count, size, rng), 1, rng), kept);
  }
}

TEST_P(Omp, ChoosesTheSameAtomsAtAnyScale) {
  for (const double scale : {1e-30, 1e-9, 1.0, 1e9, 1e30}) {
    SCOPED_TRACE(scale);
    Random rng(6);
    const Mask mask = make_random_masks({1, 101}, 70, rng);
    expect_recovered(get_sar_kernels(), mask,
                     make_sparse_scene(101, sample_indices(8, 101, rng), scale, rng), 50);
  }
}

TEST_P(Omp, GivesTiesToTheLowestAtomAtAnyScale) {
  Random rng(14);
  const Mask mask = make_random_masks({1, 120}, 100, rng);
  Vector spike(120);
  spike[std::ranges::find(mask.get_row(0).subspan(50), 1) - mask.get_row(0).begin()] = {0.3, 0.7};
  const Vector expected = solve_omp(make_fourier_atoms(mask.get_row(0)), spike, 25);
  for (const double scale : {1e-9, 1.0, 3.3, 1e9}) {
    Vector scaled = spike;
    for (Number& z : scaled) z *= scale;
    Vector actual = get_column(
        solve_pass(get_sar_kernels(), cpu::make_fourier_dictionary(mask), {scaled}, {25}).solution,
        0);
    for (Number& z : actual) z /= scale;
    EXPECT_LT(compute_relative_error(actual, expected), 1e-4) << scale;
  }
}

TEST_P(Omp, FindsTrueAtomsAtTheFirstAndLastIndices) {
  Random rng(7);
  expect_recovered(get_sar_kernels(), make_random_masks({1, 53}, 40, rng),
                   make_sparse_scene(53, {0, 1, 2, 52}, 1, rng), 20);
}

TEST_P(Omp, UsesNoMoreAtomsThanSamples) {
  Random rng(8);
  const Mask mask = make_random_masks({1, 31}, 6, rng);
  const Vector signal = apply_mask(make_gaussian_vector(31, rng), mask.get_row(0));
  const auto result =
      solve_pass(get_sar_kernels(), cpu::make_fourier_dictionary(mask), {signal}, {100000});
  EXPECT_EQ(result.outcomes[0][0].atoms, 6);
  EXPECT_LT(
      compute_relative_error(sample_scene(get_column(result.solution, 0), mask.get_row(0)), signal),
      1e-4);
}

TEST_P(Omp, GivesZerosForSignalsOfZeros) {
  Random rng(9);
  const Mask mask = make_random_masks({1, 20}, 15, rng);
  const Vector scene = make_sparse_scene(20, {4}, 1, rng);
  const auto result =
      solve_pass(get_sar_kernels(), cpu::make_fourier_dictionary(mask),
                 {Vector(20), sample_scene(scene, mask.get_row(0)), Vector(20)}, {5});
  for (const int empty : {0, 2}) {
    EXPECT_EQ(get_column(result.solution, empty), Vector(20));
    EXPECT_EQ(result.outcomes[0][empty].stop, StopReason::empty);
  }
  EXPECT_LT(compute_relative_error(get_column(result.solution, 1), scene), 1e-5);
}

TEST_P(Omp, StopsAtTheThreshold) {
  Random rng(10);
  const Mask mask = make_random_masks({1, 100}, 100, rng);
  Vector scene(100);
  scene[3] = 5;
  scene[50] = {0, 3};
  const Vector strong = scene;
  scene[70] = 1;
  // Atoms of 100 samples have norm 10, so this threshold accepts amplitudes above 2.
  const auto result =
      solve_pass(get_sar_kernels(), cpu::make_fourier_dictionary(mask),
                 {sample_scene(scene, mask.get_row(0))}, {.atoms = 9, .threshold = 20});
  EXPECT_EQ(result.outcomes[0][0].stop, StopReason::threshold);
  EXPECT_LT(compute_relative_error(get_column(result.solution, 0), strong), 1e-5);
}

TEST_P(Omp, StopsAtAnAtomThatDependsOnThoseChosen) {
  const Atoms atoms{{1, 0}, {1, 1e-3}};
  const auto result =
      solve_pass(get_sar_kernels(), cpu::make_dense_dictionary(make_matrix(atoms)), {{1, -1}}, {2});
  EXPECT_EQ(result.outcomes[0][0].stop, StopReason::dependent);
  EXPECT_LT(compute_relative_error(get_column(result.solution, 0), {1, 0}), 1e-6);
}

TEST_P(Omp, DenseAtomsOfUnequalLengthMatchTheReference) {
  Random rng(11);
  for (const auto& [size, samples, count] : {std::array{5, 9, 3}, {131, 70, 30}, {600, 50, 12}}) {
    Atoms atoms;
    for (int j = 0; j < size; ++j) {
      atoms.push_back(make_gaussian_vector(samples, rng));
      for (Number& z : atoms.back()) z *= std::pow(10.0, j % 7 - 3);
    }
    const std::vector signals{make_gaussian_vector(samples, rng),
                              make_gaussian_vector(samples, rng)};
    const auto result = solve_pass(
        get_sar_kernels(), cpu::make_dense_dictionary(make_matrix(atoms)), signals, {count});
    for (int i = 0; i < 2; ++i) {
      EXPECT_LT(compute_relative_error(get_column(result.solution, i),
                                       solve_omp(atoms, signals[i], count)),
                1e-4);
    }
  }
}

TEST_P(Omp, AcceptsAPrecomputedGramMatrix) {
  Random rng(15);
  Atoms atoms(30);
  for (Vector& atom : atoms) atom = make_gaussian_vector(20, rng);
  Dictionary dictionary = cpu::make_dense_dictionary(make_matrix(atoms));
  dictionary.gram = cpu::correlate_rows(dictionary.atoms, dictionary.atoms);
  const Vector signal = make_gaussian_vector(20, rng);
  const auto result = solve_pass(get_sar_kernels(), dictionary, {signal}, {8});
  EXPECT_LT(compute_relative_error(get_column(result.solution, 0), solve_omp(atoms, signal, 8)),
            1e-4);
}

TEST_P(Omp, NeverChoosesAnAtomOfZeros) {
  const Atoms atoms{{0, 0}, {0, 2}};
  const auto result =
      solve_pass(get_sar_kernels(), cpu::make_dense_dictionary(make_matrix(atoms)), {{1, 1}}, {2});
  EXPECT_EQ(get_column(result.solution, 0), (Vector{0, 0.5}));
}

TEST_P(Omp, TwoPassesGiveTheShiftedScene) {
  Random rng(12);
  const Mask bursts = make_random_masks({1, 45}, 36, rng);
  const Mask frequencies = make_random_masks({1, 32}, 26, rng);
  std::vector<Vector> echo(45, Vector(32));
  ComplexMatrix image({45, 32});
  for (const auto& [p, q] : {std::pair{0, 0}, {22, 15}, {23, 15}, {44, 16}, {7, 31}}) {
    const Number amplitude(1 + p, -q);
    image((p + 22) % 45, (q + 16) % 32) = Sample(amplitude);
    const Vector along = make_fourier_atom(bursts.get_row(0), p);
    const Vector across = make_fourier_atom(frequencies.get_row(0), q);
    for (int cell = 0; cell < 45 * 32; ++cell) {
      echo[cell / 32][cell % 32] += amplitude * along[cell / 32] * across[cell % 32];
    }
  }
  const Dictionary range = cpu::make_fourier_dictionary(frequencies);
  const Dictionary azimuth = cpu::make_fourier_dictionary(bursts);
  const std::array passes{OmpPass{&range, {10}}, OmpPass{&azimuth, {10}, true, true}};
  Progress progress_sink;
  const auto result = get_sar_kernels().solve_omp(make_matrix(echo), passes, progress_sink);
  EXPECT_LT(compute_relative_error(convert_to_double(result.solution.get_cells()),
                                   convert_to_double(image.get_cells())),
            1e-5);
  EXPECT_EQ(std::ranges::count(result.outcomes[1], StopReason::empty, &OmpOutcome::stop), 28);

  const auto nothing = get_sar_kernels().solve_omp(ComplexMatrix({45, 32}), passes, progress_sink);
  EXPECT_EQ(std::ranges::count(nothing.solution.get_cells(), 0.0F), 45 * 32);
}

TEST_P(Omp, RejectsInvalidSignalLengthAndAtomCount) {
  Random rng(13);
  const Dictionary dictionary =
      cpu::make_fourier_dictionary(make_random_masks({1, 5000}, 4500, rng));
  EXPECT_THROW(solve_pass(get_sar_kernels(), dictionary, {Vector(4500)}, {3}), Error);
  EXPECT_THROW(solve_pass(get_sar_kernels(), dictionary, {Vector(5000)}, {atom_count_limit + 1}),
               UsageError);
}

}  // namespace
}  // namespace tessar::omp_test
