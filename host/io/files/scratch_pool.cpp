// Keeps a list of free offsets for each extent size.
#include "io/files/scratch_pool.hpp"

#include <utility>

namespace tessar::io {

ScratchPool::Extent::Extent(ScratchPool& pool, std::int64_t bytes) : pool_(pool), bytes_(bytes) {
  const std::scoped_lock lock(pool.mutex_);
  pool.used_bytes_ += bytes;
  std::vector<std::int64_t>& offsets = pool.free_offsets_[bytes];
  if (offsets.empty()) offsets.push_back(std::exchange(pool.file_bytes_, pool.file_bytes_ + bytes));
  start_ = offsets.back();
  offsets.pop_back();
}

ScratchPool::Extent::~Extent() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.used_bytes_ -= bytes_;
  pool_.free_offsets_[bytes_].push_back(start_);
}

ScratchPool::ScratchPool(const std::filesystem::path& directory)
    : file_(directory),
      capacity_bytes_(static_cast<std::int64_t>(std::filesystem::space(directory).available / 2)) {}

bool ScratchPool::has_capacity(std::int64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  return used_bytes_ + bytes <= capacity_bytes_;
}

}  // namespace tessar::io
