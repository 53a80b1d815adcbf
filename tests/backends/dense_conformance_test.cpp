// OMP with a dense dictionary on every back end, against Gram-Schmidt in long double.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <random>
#include <vector>

#include "compute/dense_problem.hpp"
#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "support/each_backend.hpp"

namespace tessar::dense_test {
namespace {

using dense::NumberType;
using LongComplex = std::complex<long double>;
using Vector = std::vector<LongComplex>;
using Vectors = std::vector<Vector>;

constexpr std::array numbers{NumberType::float32, NumberType::float64, NumberType::complex64,
                             NumberType::complex128};

bool is_complex(NumberType number) { return number >= NumberType::complex64; }
/// Returns whether `number` has single precision.
bool is_single(NumberType number) {
  return number == NumberType::float32 || number == NumberType::complex64;
}
long double get_tolerance(NumberType number) { return is_single(number) ? 2e-4L : 1e-12L; }

LongComplex compute_inner_product(const Vector& a, const Vector& b) {
  LongComplex sum;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::conj(a[i]) * b[i];
  return sum;
}

long double compute_norm(const Vector& a) { return std::sqrt(compute_inner_product(a, a).real()); }

void add_scaled(Vector& sum, LongComplex weight, const Vector& term) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * term[i];
}

/// Returns each atom's amplitude from textbook OMP on the signal `residual`. Stops after `count`
/// atoms, or once the residual's squared norm is at most `tolerance`.
Vector solve_reference(const Vectors& atoms, Vector residual, int count,
                       long double tolerance = -1) {
  Vectors directions;
  Vectors mixtures;
  Vector amplitudes(atoms.size());
  const auto strength = [&](const Vector& atom) {
    return compute_norm(atom) > 0
               ? std::abs(compute_inner_product(atom, residual)) / compute_norm(atom)
               : 0;
  };
  for (int step = 0; step < count; ++step) {
    const auto best = std::ranges::max_element(atoms, {}, strength) - atoms.begin();
    Vector direction = atoms[best];
    Vector mixture(atoms.size());
    mixture[best] = 1;
    for (int i = 0; i < step; ++i) {
      const LongComplex projection = compute_inner_product(directions[i], direction) /
                                     compute_inner_product(directions[i], directions[i]);
      add_scaled(direction, -projection, directions[i]);
      add_scaled(mixture, -projection, mixtures[i]);
    }
    const LongComplex amount =
        compute_inner_product(direction, residual) / compute_inner_product(direction, direction);
    add_scaled(residual, -amount, direction);
    add_scaled(amplitudes, amount, mixture);
    directions.push_back(direction);
    mixtures.push_back(mixture);
    if (compute_inner_product(residual, residual).real() <= tolerance) break;
  }
  return amplitudes;
}

/// Returns vectors of various norms, whose cells are exact in float32.
Vectors make_random_vectors(NumberType number, int count, int samples, unsigned seed) {
  std::mt19937 rng(seed);
  std::normal_distribution<float> normal;
  Vectors vectors(count, Vector(samples));
  for (Vector& vector : vectors) {
    const float scale = std::exp(normal(rng));
    for (LongComplex& cell : vector) {
      cell = {scale * normal(rng), is_complex(number) ? scale * normal(rng) : 0};
    }
  }
  return vectors;
}

enum class Layout : std::uint8_t { column_major, row_major, reversed_with_padding };

/// Stores vectors as the columns of a matrix in a given `Layout`, with NaNs in the padding.
class StridedMatrix {
 public:
  StridedMatrix(NumberType number, const Vectors& vectors, Layout layout = Layout::column_major)
      : number_(number), count_(std::ssize(vectors)), samples_(std::ssize(vectors.front())) {
    if (layout == Layout::column_major) column_step_ = samples_;
    if (layout == Layout::row_major) sample_step_ = count_;
    if (layout == Layout::reversed_with_padding) {
      sample_step_ = -2;
      column_step_ = 2 * samples_ + 1;
      first_ = 2 * samples_;
    }
    bytes.assign(3 * count_ * samples_ * get_element_bytes(number), std::byte{0xff});
    for (Index column = 0; column < count_; ++column) {
      for (Index sample = 0; sample < samples_; ++sample) {
        const LongComplex value = vectors[column][sample];
        visit_components(column, sample, [&](auto* parts) {
          parts[0] = value.real();
          if (is_complex(number)) parts[1] = value.imag();
        });
      }
    }
  }

  /// Returns the solver's view of the matrix. `start` points to `bytes` or to a copy of it.
  [[nodiscard]] dense::Columns get_columns(const std::byte* start) const {
    return {start + first_ * get_element_bytes(number_), count_, sample_step_, column_step_};
  }

  Vectors read_vectors() {
    Vectors vectors(count_, Vector(samples_));
    for (Index column = 0; column < count_; ++column) {
      for (Index sample = 0; sample < samples_; ++sample) {
        visit_components(column, sample, [&](auto* parts) {
          vectors[column][sample] = {parts[0], is_complex(number_) ? parts[1] : 0};
        });
      }
    }
    return vectors;
  }

  std::vector<std::byte> bytes;

 private:
  /// Calls `use` with a pointer to the float or double components of one cell.
  void visit_components(Index column, Index sample, const auto& use) {
    void* cell = &bytes[(first_ + column * column_step_ + sample * sample_step_) *
                        get_element_bytes(number_)];
    is_single(number_) ? use(static_cast<float*>(cell)) : use(static_cast<double*>(cell));
  }

  NumberType number_;
  Index count_;
  Index samples_;
  Index first_ = 0;
  Index sample_step_ = 1;
  Index column_step_ = 1;
};

/// The inputs of a dense OMP solve. `count` limits the atoms per signal, and `tolerance` is the
/// squared residual norm at which to stop.
struct TestProblem {
  NumberType number;
  Vectors atoms;
  Vectors signals;
  std::optional<Index> count;
  std::optional<double> tolerance;
  Layout layout = Layout::column_major;
};

/// Returns a problem with a samples x atoms `dictionary`, `signals` signals and `count` OMP steps.
TestProblem make_random_problem(NumberType number, Shape dictionary, int signals, int count,
                                unsigned seed = 1) {
  return {number, make_random_vectors(number, dictionary.columns, dictionary.rows, seed),
          make_random_vectors(number, signals, dictionary.rows, seed + 1000), count};
}

/// The result of a dense OMP solve: each signal's amplitudes, atom count and stop reason.
struct Solution {
  Vectors amplitudes;
  std::vector<OmpOutcome> outcomes;
};

/// Returns an output matrix filled with ones, all of which the solver must overwrite.
StridedMatrix allocate_solution(const TestProblem& problem) {
  return {problem.number, Vectors(problem.signals.size(), Vector(problem.atoms.size(), 1))};
}

Solution solve_problem(SarKernels& kernels, const TestProblem& problem) {
  const StridedMatrix atoms(problem.number, problem.atoms, problem.layout);
  const StridedMatrix signals(problem.number, problem.signals, problem.layout);
  StridedMatrix solution = allocate_solution(problem);
  Progress progress;
  auto outcomes = kernels.solve_dense_omp(
      {problem.number, std::ssize(problem.atoms.front()), atoms.get_columns(atoms.bytes.data()),
       signals.get_columns(signals.bytes.data()), problem.count, problem.tolerance,
       solution.bytes.data()},
      progress);
  return {solution.read_vectors(), std::move(outcomes)};
}

/// Expects `amplitudes` to match `solve_reference` in support and, within rounding, in value.
void expect_reference(const TestProblem& problem, const Vectors& amplitudes) {
  const auto count = std::min<Index>({problem.count.value_or(1 << 20), std::ssize(problem.atoms),
                                      std::ssize(problem.atoms.front())});
  for (std::size_t signal = 0; signal < problem.signals.size(); ++signal) {
    const Vector expected = solve_reference(problem.atoms, problem.signals[signal], count,
                                            problem.tolerance.value_or(-1));
    for (std::size_t atom = 0; atom < expected.size(); ++atom) {
      const LongComplex actual = amplitudes[signal][atom];
      ASSERT_EQ(actual == LongComplex{}, expected[atom] == LongComplex{}) << signal << ", " << atom;
      ASSERT_LE(std::abs(actual - expected[atom]) * compute_norm(problem.atoms[atom]),
                get_tolerance(problem.number) * compute_norm(problem.signals[signal]));
    }
  }
}

/// Returns the norm of the residual of `signal`, relative to the signal's norm.
long double compute_residual(const TestProblem& problem, const Solution& result, int signal) {
  Vector residual = problem.signals[signal];
  for (std::size_t atom = 0; atom < problem.atoms.size(); ++atom) {
    add_scaled(residual, -result.amplitudes[signal][atom], problem.atoms[atom]);
  }
  return compute_norm(residual) / compute_norm(problem.signals[signal]);
}

TESSAR_ON_EACH_BACKEND(DenseOmp);

TEST_P(DenseOmp, MatchesTheReferenceOnRandomShapesAndLayouts) {
  std::mt19937 rng(7);
  for (unsigned seed = 0; seed < 12; ++seed) {
    const Shape shape{static_cast<Index>(8 + rng() % 50), static_cast<Index>(1 + rng() % 70)};
    TestProblem problem =
        make_random_problem(numbers.at(seed % 4), shape, 3, 1 + shape.rows / 3, seed);
    problem.layout = static_cast<Layout>(seed % 3);
    SCOPED_TRACE(seed);
    expect_reference(problem, solve_problem(get_sar_kernels(), problem).amplitudes);
  }
}

// The CPU needs several tiles, and the small GPU caches only some Gram columns, or none.
TEST_P(DenseOmp, MatchesTheReferenceOnLargerProblems) {
  for (const NumberType number : {NumberType::float32, NumberType::complex128}) {
    const TestProblem problem = make_random_problem(number, {70, 300}, 5, 50);
    expect_reference(problem, solve_problem(get_sar_kernels(), problem).amplitudes);
  }
}

TEST_P(DenseOmp, StopsAtTheTolerance) {
  for (const NumberType number : numbers) {
    TestProblem problem = make_random_problem(number, {24, 40}, 3, 0);
    problem.count.reset();
    problem.tolerance = 0.05 * std::pow(compute_norm(problem.signals[0]), 2);
    const Solution result = solve_problem(get_sar_kernels(), problem);
    expect_reference(problem, result.amplitudes);
    EXPECT_EQ(result.outcomes[0].stop, StopReason::threshold);
  }
}

TEST_P(DenseOmp, StopsAtTheRankAndSkipsZeroAndDuplicateAtoms) {
  for (const NumberType number : numbers) {
    TestProblem problem = make_random_problem(number, {20, 5}, 3, 100);
    const Vectors distinct = problem.atoms;
    problem.atoms.insert(problem.atoms.begin(), Vector(20));
    problem.atoms.insert(problem.atoms.end(), distinct.begin(), distinct.end());
    problem.signals[1] = Vector(20);
    problem.signals[2] = distinct[3];
    const Solution result = solve_problem(get_sar_kernels(), problem);

    const Solution best{{solve_reference(distinct, problem.signals[0], 5)}};
    EXPECT_NEAR(compute_residual(problem, result, 0),
                compute_residual({number, distinct, problem.signals}, best, 0),
                get_tolerance(number));
    EXPECT_EQ(result.outcomes[0].atoms, 5);
    EXPECT_EQ(result.amplitudes[0][0], LongComplex{});
    EXPECT_EQ(result.amplitudes[1], Vector(11));
    EXPECT_EQ(result.outcomes[1].stop, StopReason::empty);
    EXPECT_LT(compute_residual(problem, result, 2), get_tolerance(number));
    EXPECT_EQ(result.outcomes[2].atoms, 1);
    EXPECT_EQ(result.outcomes[2].stop, StopReason::exact_fit);
  }
}

TEST_P(DenseOmp, IsScaleInvariant) {
  for (const NumberType number : numbers) {
    for (const int sign : {-1, 1}) {
      TestProblem problem = make_random_problem(number, {12, 9}, 1, 4);
      const long double unit = std::ldexp(1.0L, sign * (is_single(number) ? 100 : 900));
      for (Vectors* vectors : {&problem.atoms, &problem.signals}) {
        for (Vector& vector : *vectors) {
          for (LongComplex& cell : vector) cell *= unit;
        }
      }
      expect_reference(problem, solve_problem(get_sar_kernels(), problem).amplitudes);
    }
  }
}

TEST_P(DenseOmp, NamesAColumnThatIsNotFinite) {
  const auto message = [&](const TestProblem& problem) -> std::string {
    try {
      solve_problem(get_sar_kernels(), problem);
    } catch (const UsageError& error) {
      return error.what();
    }
    return "";
  };
  for (const NumberType number : numbers) {
    TestProblem problem = make_random_problem(number, {6, 4}, 3, 2);
    problem.signals[1] = Vector(6);
    problem.signals[1][5] = std::numeric_limits<long double>::quiet_NaN();
    EXPECT_EQ(message(problem), "column 1 of the signals has a NaN or an infinity");
    problem.atoms[3][0] = -std::numeric_limits<long double>::infinity();
    EXPECT_EQ(message(problem), "column 3 of the dictionary has a NaN or an infinity");
  }
}

// No back end stores this dictionary's Gram matrix, which would take 6 GiB.
TEST_P(DenseOmp, ComputesGramColumnsOnDemand) {
  if (GetParam() == "emulated_large") GTEST_SKIP() << "slow, and the small GPU covers it";
  const TestProblem problem = make_random_problem(NumberType::complex128, {5, 20'000}, 1, 3);
  expect_reference(problem, solve_problem(get_sar_kernels(), problem).amplitudes);
}

TEST(DenseOmpOnCpu, OmitsTheGramMatrixUnderAMemoryLimit) {
  const TestProblem problem = make_random_problem(NumberType::float64, {20, 600}, 30, 6);
  expect_reference(
      problem,
      solve_problem(cpu::make_device(MemoryLimit(1 << 20))->get_sar_kernels(), problem).amplitudes);
  EXPECT_THROW(solve_problem(cpu::make_device(MemoryLimit(1 << 10))->get_sar_kernels(), problem),
               Error);
}

TEST(DenseOmpOnDevice, WaitsForTheArraysAndLeavesTheSolutionReady) {
  const TestProblem problem = make_random_problem(NumberType::float32, {16, 30}, 3, 5);
  const StridedMatrix atoms(problem.number, problem.atoms, Layout::reversed_with_padding);
  const StridedMatrix signals(problem.number, problem.signals, Layout::row_major);
  StridedMatrix solution = allocate_solution(problem);
  emulator::GuardedBytes device_atoms(atoms.bytes.size());
  emulator::GuardedBytes device_signals(signals.bytes.size());
  emulator::queue_on_default_stream([&] {
    std::ranges::copy(atoms.bytes, device_atoms.data());
    std::ranges::copy(signals.bytes, device_signals.data());
  });

  const auto device = cuda::make_device(
      emulator::make_runtime(emulator::get_large_gpu(), emulator::Order::descending));
  Progress progress;
  device->get_sar_kernels().solve_dense_omp(
      {problem.number, 16, atoms.get_columns(device_atoms.data()),
       signals.get_columns(device_signals.data()), problem.count, std::nullopt,
       solution.bytes.data(), true},
      progress);
  expect_reference(problem, solution.read_vectors());
}

}  // namespace
}  // namespace tessar::dense_test
