// An RAII wrapper for HDF5 identifiers. Internal to io.
#pragma once

#include <hdf5.h>

#include <string_view>

#include "core/error.hpp"

namespace tessar::io {

inline constexpr std::string_view hdf5_damaged_message = "the file is truncated or damaged";

/// Returns the result of an HDF5 call. Throws `failure` as an IoError if it is negative.
inline hid_t check_hdf5(hid_t result, std::string_view failure = hdf5_damaged_message) {
  return result < 0 ? throw IoError("{}", failure) : result;
}

/// Owns an identifier, which the constructor validates with `check_hdf5`.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id, std::string_view failure = hdf5_damaged_message)
      : id_(check_hdf5(id, failure)) {}
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;
  ~Hdf5Handle() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }  // NOLINT(*-explicit-*): it is passed to the C API

 private:
  hid_t id_;
};

}  // namespace tessar::io
