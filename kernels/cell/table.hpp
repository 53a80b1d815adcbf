// The table of cell ops, from which the CPU's loops, the CUDA source, the typing of expressions and
// the function reference are generated. The columns are:
//
//   name    The function in `ops_inl.hpp`, whose signature gives the arity.
//   types   The cell types that it is instantiated for (`OpTypes` in `compute/program.hpp`).
//   bounds  The rule for the range of its result (`OpBounds`).
//   nodata  The rule for where its result is NoData (`OpNodataRule`).
//   usage   How users call it. Empty if only an operator or another function uses it.
//   help    Its description in the function reference.
//
// On the CPU, a LIBRARY row uses SLEEF for floats. The row ends with SLEEF's accuracy suffixes for
// float32 and float64: u10 means an error of at most 1 ULP, and u35 at most 3.5 ULP.
#pragma once

// clang-format off
#define TESSAR_CELL_OPS(OP, LIBRARY) \
  OP(abs,               numbers,  growing,   propagate, "abs(x)",        "Absolute value, or a complex cell's magnitude") \
  OP(sign,              numbers,  corners,   propagate, "sign(x)",       "-1, 0 or 1") \
  OP(ceil,              floats,   corners,   rounding,  "ceil(x)",       "The smallest integer that is not less than x") \
  OP(floor,             floats,   corners,   rounding,  "floor(x)",      "The largest integer that is not greater than x") \
  OP(round,             floats,   corners,   rounding,  "", "") \
  OP(trunc,             floats,   corners,   rounding,  "trunc(x)",      "The integer part of x") \
  OP(sqrt,              floats,   corners,   propagate, "sqrt(x)",       "Square root") \
  LIBRARY(exp,          floats,   growing,   propagate, "exp(x)",        "e to the power of x", u10, u10) \
  LIBRARY(expm1,        floats,   growing,   propagate, "expm1(x)",      "exp(x) - 1, accurate near zero", u10, u10) \
  LIBRARY(log,          floats,   corners,   pole,      "log(x)",        "Natural logarithm; NoData at and below zero", u10, u10) \
  LIBRARY(log1p,        floats,   corners,   pole,      "log1p(x)",      "log(1 + x), accurate near zero", u10, u10) \
  LIBRARY(log2,         floats,   corners,   pole,      "log2(x)",       "Logarithm to base 2", u10, u10) \
  LIBRARY(log10,        floats,   corners,   pole,      "log10(x)",      "Logarithm to base 10", u10, u10) \
  LIBRARY(sin,          floats,   sinusoid,  propagate, "sin(x)",        "Sine of an angle in radians", u10, u10) \
  LIBRARY(cos,          floats,   sinusoid,  propagate, "cos(x)",        "Cosine of an angle in radians", u10, u10) \
  LIBRARY(tan,          floats,   unbounded, propagate, "tan(x)",        "Tangent of an angle in radians", u35, u10) \
  LIBRARY(asin,         floats,   corners,   propagate, "asin(x)",       "Inverse sine, in radians", u35, u10) \
  LIBRARY(acos,         floats,   corners,   propagate, "acos(x)",       "Inverse cosine, in radians", u35, u10) \
  LIBRARY(atan,         floats,   corners,   propagate, "atan(x)",       "Inverse tangent, in radians", u35, u10) \
  LIBRARY(sinh,         floats,   growing,   propagate, "sinh(x)",       "Hyperbolic sine", u35, u10) \
  LIBRARY(cosh,         floats,   growing,   propagate, "cosh(x)",       "Hyperbolic cosine", u35, u10) \
  LIBRARY(tanh,         floats,   corners,   propagate, "tanh(x)",       "Hyperbolic tangent", u35, u10) \
  OP(minimum,           numbers,  corners,   propagate, "minimum(a, b, ...)", "The smallest operand; NoData if any operand is") \
  OP(maximum,           numbers,  corners,   propagate, "maximum(a, b, ...)", "The largest operand; NoData if any operand is") \
  LIBRARY(atan2,        floats,   angle,     propagate, "atan2(y, x)",   "The angle of the point (x, y), in radians", u35, u10) \
  OP(hypot,             floats,   growing,   propagate, "hypot(a, b)",   "sqrt(a*a + b*b), without overflow") \
  OP(bit_xor,           bits,     bits,      propagate, "xor(a, b, ...)", "Bitwise exclusive or; also written a xor b") \
  OP(round_away,        floats,   corners,   rounding,  "", "") \
  OP(negate,            numbers,  growing,   propagate, "", "") \
  OP(add,               numbers,  growing,   propagate, "", "") \
  OP(subtract,          numbers,  growing,   propagate, "", "") \
  OP(multiply,          numbers,  growing,   propagate, "", "") \
  OP(divide,            floats,   growing,   propagate, "", "") \
  OP(floor_divide,      numbers,  growing,   divisor,   "", "") \
  OP(modulo,            integers, remainder, divisor,   "", "") \
  LIBRARY(fmod,         floats,   remainder, propagate, "", "", , ) \
  LIBRARY(pow,          numbers,  power,     power,     "", "", u10, u10) \
  LIBRARY(exp10,        floats,   growing,   propagate, "", "", u10, u10) \
  OP(bit_and,           bits,     bits,      propagate, "", "") \
  OP(bit_or,            bits,     bits,      propagate, "", "") \
  OP(shift_right,       integers, corners,   propagate, "", "") \
  OP(equal,             numbers,  equality,  propagate, "", "") \
  OP(not_equal,         numbers,  equality,  propagate, "", "") \
  OP(less,              numbers,  corners,   propagate, "", "") \
  OP(less_equal,        numbers,  corners,   propagate, "", "") \
  OP(is_number,         floats,   corners,   propagate, "", "") \
  OP(is_infinite,       floats,   corners,   propagate, "", "") \
  OP(select,            all,      corners,   propagate, "", "") \
  OP(nodata_to_nan,     floats,   unbounded, propagate, "", "") \
  OP(replace_nan,       floats,   corners,   propagate, "", "") \
  OP(nan_min,           floats,   corners,   propagate, "", "") \
  OP(nan_max,           floats,   corners,   propagate, "", "") \
  OP(unchecked_min,     numbers,  corners,   propagate, "", "") \
  OP(unchecked_max,     numbers,  corners,   propagate, "", "") \
  OP(clamp,             numbers,  corners,   propagate, "", "") \
  OP(nan_add,           floats,   corners,   propagate, "", "") \
  OP(nan_count,         floats,   corners,   propagate, "", "") \
  OP(rounding_error,    floats,   unbounded, propagate, "", "") \
  OP(finite_difference, floats,   unbounded, propagate, "", "") \
  OP(horn_average,      floats,   unbounded, propagate, "", "") \
  OP(negate_if_nan,     floats,   corners,   propagate, "", "")
// clang-format on
