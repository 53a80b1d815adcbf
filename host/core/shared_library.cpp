#include "core/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <utility>

namespace tessar {

std::filesystem::path get_program_directory() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

std::filesystem::path find_install_root() {
  Dl_info info{};
  link_map* library = nullptr;
  dladdr1(reinterpret_cast<void*>(&find_install_root), &info, reinterpret_cast<void**>(&library),
          RTLD_DL_LINKMAP);
  // The link map has an empty name for the main executable.
  static const std::filesystem::path directory =
      *library->l_name == 0 ? get_program_directory()
                            : std::filesystem::canonical(library->l_name).parent_path();
  if (directory.filename() != "tessar") return directory.parent_path();
  return exists(directory / "lib") ? directory : directory.parent_path().parent_path();
}

SharedLibrary::SharedLibrary(std::string name, ErrorKind error_kind)
    : name_(std::move(name)),
      error_kind_(error_kind),
      handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    throw_error(error_kind_, fmt::format("cannot load {}", dlerror()));
  }
}

SharedLibrary SharedLibrary::load_module(const std::string& name) {
  return SharedLibrary(find_install_root() / "lib" / "tessar" / (name + ".so"));
}

void* SharedLibrary::find_symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw_error(error_kind_,
                fmt::format("{} is of another version: it has no symbol {}", name_, name));
  }
  return address;
}

}  // namespace tessar
