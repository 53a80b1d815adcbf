// Instantiates the loop of each cell op, for each cell type and instruction set.
#include "cpu/raster/cell_loops.hpp"

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/simd_dispatch.hpp"
#include "cpu/raster/fused_ops.hpp"
#include "cpu/raster/peephole_optimizer.hpp"
#include "kernels/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/cell_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {

#include "cpu/simd/sleef_inl.hpp"

namespace {

namespace cell {
#include "kernels/cell/ops_inl.hpp"
}

/// The cells of one operand of a bytecode instruction.
template <class T>
struct Operand {
  const T* cells;
  int stride;

  Operand(const BytecodeInstruction& instruction, std::byte* const* slots, std::size_t index)
      : cells(reinterpret_cast<const T*>(slots[instruction.operands[index]])),
        stride(instruction.strides[index]) {}
};

/// Applies `Function` to each cell of `chunks` chunks. `results` may equal an operand of the same
/// cell size, but must not overlap one otherwise.
template <auto Function, class Result, class... Types>
HWY_INLINE void map_cells(Result* results, int chunks, Operand<Types>... operands) {
  for (int chunk = 0; chunk < chunks; ++chunk) {
    TESSAR_INDEPENDENT
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_SSE4
#pragma GCC unroll 1  // The fallback targets are not unrolled, to save compile time.
#else
    TESSAR_UNROLL_VECTORS
#endif
    for (int i = 0; i < chunk_cells; ++i) results[i] = Function(operands.cells[i]...);
    results += chunk_cells;
    ((operands.cells += operands.stride), ...);
  }
}

/// Applies the SLEEF vector `Function` to `chunks` chunks. With `Overflows`, an infinite result is
/// computed again by `ScalarFunction`, because SLEEF's sinh and cosh overflow too early. It also
/// raises FE_OVERFLOW, which SLEEF may not do itself.
template <auto Function, auto ScalarFunction, bool Overflows, class T, class... Types>
HWY_INLINE void map_vectors(T* results, int chunks, Operand<Types>... operands) {
  const hwy::HWY_NAMESPACE::ScalableTag<T> tag;
  bool infinite = false;
  for (int chunk = 0; chunk < chunks; ++chunk) {
    for (std::size_t i = 0; i < chunk_cells; i += Lanes(tag)) {
      decltype(Zero(tag)) result{Function(LoadU(tag, operands.cells + i).raw...)};
      if (Overflows && !AllFalse(tag, IsInf(result))) [[unlikely]] {
        infinite = true;
        std::array<T, MaxLanes(decltype(tag){})> lanes{};
        StoreU(result, tag, lanes.data());
        for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
          if (std::isinf(lanes[lane])) lanes[lane] = ScalarFunction(operands.cells[i + lane]...);
        }
        result = LoadU(tag, lanes.data());
      }
      StoreU(result, tag, results + i);
    }
    results += chunk_cells;
    ((operands.cells += operands.stride), ...);
  }
  if (infinite) std::feraiseexcept(FE_OVERFLOW);
}

template <auto Function, class Signature = decltype(Function)>
struct Loop;

/// Provides `run_loop`, the CellLoop of the cell function `Function`.
template <auto Function, class Result, class... Types>
struct Loop<Function, Result (*)(Types...)> {
  /// Implements `run_loop`, with one `Operand` for each of `Indices`.
  template <auto OnVectors, bool Overflows, std::size_t... Indices>
  static HWY_INLINE void run_with_operands(const BytecodeInstruction& instruction,
                                           std::byte* const* slots, int chunks,
                                           std::index_sequence<Indices...> /*operands*/) {
    auto* results = reinterpret_cast<Result*>(slots[instruction.result]);
    if constexpr (std::is_null_pointer_v<decltype(OnVectors)>) {
      map_cells<Function>(results, chunks, Operand<Types>(instruction, slots, Indices)...);
    } else {
      map_vectors<OnVectors, Function, Overflows>(results, chunks,
                                                  Operand<Types>(instruction, slots, Indices)...);
    }
  }

  /// Runs `instruction` with the vector function `OnVectors`, or cell by cell if that is null.
  template <auto OnVectors = nullptr, bool Overflows = false>
  static void run_loop(const BytecodeInstruction& instruction, std::byte* const* slots,
                       int chunks) {
    run_with_operands<OnVectors, Overflows>(instruction, slots, chunks,
                                            std::index_sequence_for<Types...>{});
  }
};

/// Returns the loop of `op`, a row of `TESSAR_CELL_OPS`, for cell type `T`; null if unsupported.
template <class T>
CellLoop find_table_loop(Op op) {
  switch (op) {
#define TESSAR_ROW(name, types, ...)                                   \
  case Op::name:                                                       \
    if constexpr (supports_type(OpTypes::types, get_cell_type<T>()) || \
                  (sizeof(T) < 4 && has_narrow_loops(Op::name))) {     \
      return Loop<&cell::name<T>>::template run_loop<>;                \
    }                                                                  \
    break;
#define TESSAR_LIBRARY_ROW(name, types, bounds, ...)                                  \
  case Op::name:                                                                      \
    if constexpr (supports_type(OpTypes::types, get_cell_type<T>())) {                \
      return Loop<&cell::name<T>>::template run_loop<sleef::name<T>(),                \
                                                     can_overflow(OpBounds::bounds)>; \
    }                                                                                 \
    break;
    TESSAR_CELL_OPS(TESSAR_ROW, TESSAR_LIBRARY_ROW)  // NOLINT(bugprone-branch-clone)
#undef TESSAR_ROW
#undef TESSAR_LIBRARY_ROW
    default:
      break;
  }
  return nullptr;
}

/// Copies the real (`Part` 0) or imaginary (`Part` 1) parts of complex cells.
template <class T, int Part>
void extract_part(const BytecodeInstruction& instruction, std::byte* const* slots, int chunks) {
  T* __restrict parts = reinterpret_cast<T*>(slots[instruction.result]);
  const T* pairs = Operand<T>(instruction, slots, 0).cells;
  for (int i = 0; i < chunks * chunk_cells; ++i) parts[i] = pairs[2 * i + Part];
}

/// Combines real parts (operand 0) and imaginary parts (operand 1) into complex cells.
template <class T>
void interleave_parts(const BytecodeInstruction& instruction, std::byte* const* slots, int chunks) {
  T* __restrict pairs = reinterpret_cast<T*>(slots[instruction.result]);
  Operand<T> real(instruction, slots, 0);
  Operand<T> imaginary(instruction, slots, 1);
  for (int chunk = 0; chunk < chunks; ++chunk) {
    for (int i = 0; i < chunk_cells; ++i) {
      pairs[2 * i] = real.cells[i];
      pairs[2 * i + 1] = imaginary.cells[i];
    }
    pairs += 2 * chunk_cells;
    real.cells += real.stride;
    imaginary.cells += imaginary.stride;
  }
}

// The cell functions of the `FusedOp`s.

template <class T>
HWY_INLINE T clip_cell(T x, T low, T high) {
  return cell::unchecked_min(high, cell::unchecked_max(low, x));
}

template <class T>
HWY_INLINE cell::Flag is_nan(T x) {
  return cell::not_equal(x, x);
}

template <class T>
HWY_INLINE cell::Flag is_outside(T x, T low, T high) {
  return static_cast<cell::Flag>((x < low) | (x > high));
}

template <class T>
HWY_INLINE T mask_unordered(T x, T a, T b) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : x;
}

template <class To, class T, class Wide = std::conditional_t<(sizeof(To) < 4), int, To>>
HWY_INLINE To saturate_cell(T x, Wide fallback) {
  using Limits = std::numeric_limits<To>;
  // The largest integer that both types hold.
  constexpr int lost_bits = std::max(0, Limits::digits - std::numeric_limits<T>::digits);
  constexpr auto high = static_cast<T>(Limits::max() >> lost_bits << lost_bits);
  auto result = static_cast<Wide>(cell::clamp(x, static_cast<T>(Limits::min()), high));
  if constexpr (lost_bits > 0) result = x > high ? Limits::max() : result;
  return static_cast<To>(std::isnan(x) ? fallback : result);
}

/// Runs a test of cells that rarely differs from `Usual`: for NaN, or with `HasLimits` for cells
/// outside two limits. Narrowing comparisons to bytes is slow, so the chunks before the first
/// unusual cell are only filled, and `Function` computes the others.
template <auto Function, class T, cell::Flag Usual, bool HasLimits>
void run_rare_test(const BytecodeInstruction& instruction, std::byte* const* slots, int chunks) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<T> tag;
  auto* flags = reinterpret_cast<cell::Flag*>(slots[instruction.result]);
  Operand<T> x(instruction, slots, 0);
  // The limits are constants.
  const Operand<T> low(instruction, slots, HasLimits ? 1 : 0);
  const Operand<T> high(instruction, slots, HasLimits ? 2 : 0);
  for (; chunks > 0; --chunks, flags += chunk_cells, x.cells += x.stride) {
    auto is_unusual = hn::FirstN(tag, 0);
    TESSAR_UNROLL
    for (std::size_t i = 0; i < chunk_cells; i += hn::Lanes(tag)) {
      const auto cells = hn::LoadU(tag, x.cells + i);
      is_unusual = hn::Or(is_unusual, HasLimits ? hn::Or(hn::Lt(cells, hn::Set(tag, *low.cells)),
                                                         hn::Gt(cells, hn::Set(tag, *high.cells)))
                                                : hn::IsNaN(cells));
    }
    if (!hn::AllFalse(tag, is_unusual)) break;
    std::fill_n(flags, chunk_cells, Usual);
  }
  if constexpr (HasLimits) {
    map_cells<Function>(flags, chunks, x, low, high);
  } else {
    map_cells<Function>(flags, chunks, x);
  }
}

/// Returns the loop of a fused instruction whose operand type is `T`.
template <class T>
CellLoop find_fused_loop(const Instruction& node) {
  const FusedOp op = get_fused_op(node);
  if (op == FusedOp::clip) return Loop<&clip_cell<T>>::template run_loop<>;
  if (op == FusedOp::is_outside) return run_rare_test<&is_outside<T>, T, 0, true>;
  if (op == FusedOp::is_nan) return run_rare_test<&is_nan<T>, T, 0, false>;
  if (op == FusedOp::mask_unordered) return Loop<&mask_unordered<T>>::template run_loop<>;
  return visit_cell_type(node.type, []<class To>(To) -> CellLoop {
    if constexpr (std::is_integral_v<To>) return Loop<&saturate_cell<To, T>>::template run_loop<>;
    return nullptr;
  });
}

/// Implements `select_cell_loop` for this instruction set.
CellLoop find_loop(const Instruction& node) {
  if (get_fused_op(node) != FusedOp::none) {
    return node.operand_type == CellType::f32 ? find_fused_loop<float>(node)
                                              : find_fused_loop<double>(node);
  }
  return visit_cell_type(node.operand_type, [&]<class T>(T) -> CellLoop {
    if (node.op == Op::input) return extract_part<T, 0>;
    if (node.op == Op::imaginary) return extract_part<T, 1>;
    if constexpr (std::is_floating_point_v<T>) {
      if (node.op == Op::is_number) return run_rare_test<&cell::is_number<T>, T, 1, false>;
    }
    if (node.op != Op::cast) return find_table_loop<T>(node.op);
    return visit_cell_type(node.type, []<class To>(To) -> CellLoop {
      return Loop<&cell::cast<To, T>>::template run_loop<>;
    });
  });
}

/// Fills `cells` with `first`, `first + step`, and so on.
void write_sequence(std::span<int> cells, int first, int step) {
  for (int& cell : cells) cell = std::exchange(first, cell::add(first, step));
}

CellLoop find_interleave_loop(CellType part) {
  return visit_cell_type(part, []<class T>(T) -> CellLoop { return interleave_parts<T>; });
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void fill_sequence(std::span<int> cells, int first, int step) {
  TESSAR_DISPATCH(write_sequence)(cells, first, step);
}

CellLoop select_cell_loop(const Instruction& node) { return TESSAR_DISPATCH(find_loop)(node); }
CellLoop select_interleave_loop(CellType part) {
  return TESSAR_DISPATCH(find_interleave_loop)(part);
}

}  // namespace tessar::cpu
#endif
