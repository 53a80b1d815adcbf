#include "cuda/runtime/nvrtc.hpp"

#include <nvrtc.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

#include "cuda/runtime/toolkit.hpp"

namespace tessar::cuda {
namespace {

namespace fs = std::filesystem;

std::string hash_bytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Returns the directory of cached kernels, or an empty path if neither XDG_CACHE_HOME nor HOME is
/// an absolute path.
fs::path get_cache_directory() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets the environment
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "tessar/kernels";
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/tessar/kernels" : fs::path();
}

}  // namespace

std::string compile_cubin(const std::string& source, int capability) {
  static const SharedLibrary library = load_toolkit_library("nvrtc", CUDART_VERSION / 1000);
  // NVRTC 13.0 needs its builtins library, but does not search its own directory for it.
  [[maybe_unused]] static const void* const builtins = [] {
    int major = 0;
    int minor = 0;
    TESSAR_FUNCTION(library, nvrtcVersion)(&major, &minor);
    const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
    return dlopen(find_toolkit_library(name).c_str(), RTLD_LAZY);
  }();
  const auto check = [](nvrtcResult status, std::string_view log = "") {
    if (status == NVRTC_SUCCESS) return;
    throw_device_error(fmt::format("NVRTC could not compile the expression: {} {}",
                                   TESSAR_FUNCTION(library, nvrtcGetErrorString)(status),
                                   log.substr(0, log.find('\n'))));
  };
  nvrtcProgram program = nullptr;
  check(TESSAR_FUNCTION(library, nvrtcCreateProgram)(&program, source.c_str(), "cells.cu", 0,
                                                     nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, TESSAR_FUNCTION(library, nvrtcDestroyProgram));
  const auto fetch = [&](auto* get_size, auto* get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  // Without fused multiply-adds, results are bit for bit those of the CPU.
  const std::array options{"--std=c++20", "--disable-warnings",
                           "--device-as-default-execution-space", "--fmad=false",
                           architecture.c_str()};
  const nvrtcResult status =
      TESSAR_FUNCTION(library, nvrtcCompileProgram)(program, options.size(), options.data());
  check(status, fetch(TESSAR_FUNCTION(library, nvrtcGetProgramLogSize),
                      TESSAR_FUNCTION(library, nvrtcGetProgramLog)));
  return fetch(TESSAR_FUNCTION(library, nvrtcGetCUBINSize),
               TESSAR_FUNCTION(library, nvrtcGetCUBIN));
}

// A cache entry is the hash of its cubin followed by the cubin, so a damaged entry is recompiled.
std::string get_cached_cubin(const std::string& source, int capability) {
  const fs::path directory = get_cache_directory();
  if (directory.empty()) return compile_cubin(source, capability);
  const fs::path entry =
      directory / fmt::format("v1-{}-{}-{}", CUDART_VERSION, capability, hash_bytes(source));
  std::ostringstream stored;
  std::string expected;
  if (std::ifstream file(entry, std::ios::binary); std::getline(file, expected)) {
    stored << file.rdbuf();
  }
  if (hash_bytes(stored.view()) == expected) return std::move(stored).str();

  std::string cubin = compile_cubin(source, capability);
  std::error_code ignored;  // An unwritable cache only costs time.
  fs::create_directories(directory, ignored);
  const fs::path temporary_path = fmt::format("{}.{}", entry.string(), getpid());
  std::ofstream(temporary_path, std::ios::binary) << hash_bytes(cubin) << '\n' << cubin;
  fs::rename(temporary_path, entry, ignored);
  return cubin;
}

}  // namespace tessar::cuda
