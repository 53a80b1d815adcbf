// Maps floats to unsigned integers of the same order, for radix sorts and histograms.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tessar {

/// The unsigned integer type that has the size of the floating-point type T.
template <class T>
using OrderKey = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
inline constexpr OrderKey<T> sign_bit = OrderKey<T>{1} << (8 * sizeof(T) - 1);

/// Returns an integer that sorts in the same order as `value`. +0 and -0 get the same key.
template <class T>
OrderKey<T> to_order_key(T value) {
  const auto bits = std::bit_cast<OrderKey<T>>(value + T{0});
  return (bits & sign_bit<T>) != 0 ? ~bits : bits | sign_bit<T>;
}

/// The inverse of `to_order_key`.
template <class T>
T decode_order_key(OrderKey<T> key) {
  return std::bit_cast<T>((key & sign_bit<T>) != 0 ? key ^ sign_bit<T> : ~key);
}

}  // namespace tessar
