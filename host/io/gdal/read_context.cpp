// Accounts for the cached blocks of each job, and sizes GDAL's process-wide cache for all jobs.
#include "io/gdal/read_context.hpp"

#include <mutex>
#include <optional>
#include <utility>

#include "io/files/scratch_pool.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {
namespace {

/// Adds `bytes`, which is negative when a job ends, to the reservations in GDAL's block cache. The
/// cache's size is the sum of the reservations, or its earlier size while there are none.
void reserve_gdal_cache(Index bytes) {
  static std::mutex mutex;
  static Index reserved_bytes = 0;
  static Index idle_bytes = 0;
  if (bytes == 0) return;
  initialize_gdal();
  const std::scoped_lock lock(mutex);
  if (reserved_bytes == 0) idle_bytes = GDALGetCacheMax64();
  reserved_bytes += bytes;
  GDALSetCacheMax64(reserved_bytes > 0 ? reserved_bytes : idle_bytes);
}

}  // namespace

/// The data that all copies of one `ReadContext` share.
struct ReadContext::State {
  Index budget_bytes = 64 << 20;
  std::filesystem::path scratch_directory;
  std::mutex mutex;  ///< Guards the remaining members.
  Index reserved_bytes = 0;
  Index handle_bytes = 0;
  Index gdal_cache_bytes = 0;
  std::optional<io::ScratchPool> scratch_pool;

  ~State() { reserve_gdal_cache(-gdal_cache_bytes); }
};

ReadContext::ReadContext() : state_(std::make_shared<State>()) {}

ReadContext::ReadContext(std::filesystem::path scratch_directory) : ReadContext() {
  state_->scratch_directory = std::move(scratch_directory);
}

ReadContext::ReadContext(double cache_bytes, std::filesystem::path scratch_directory)
    : ReadContext(std::move(scratch_directory)) {
  state_->budget_bytes = static_cast<Index>(cache_bytes / 2);
  grow_gdal_cache(state_->budget_bytes);
}

const std::filesystem::path& ReadContext::get_scratch_directory() const {
  return state_->scratch_directory;
}

io::ScratchPool& ReadContext::get_scratch_pool() const {
  const std::scoped_lock lock(state_->mutex);
  std::optional<io::ScratchPool>& pool = state_->scratch_pool;
  return pool ? *pool : pool.emplace(state_->scratch_directory);
}

Index ReadContext::get_budget_bytes() const { return state_->budget_bytes; }

bool ReadContext::try_reserve_bytes(Index bytes) const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->reserved_bytes + bytes > state_->budget_bytes) return false;
  state_->reserved_bytes += bytes;
  return true;
}

void ReadContext::release_bytes(Index bytes) const {
  const std::scoped_lock lock(state_->mutex);
  state_->reserved_bytes -= bytes;
}

std::shared_ptr<const void> ReadContext::try_reserve_handle(Index bytes) const {
  {
    const std::scoped_lock lock(state_->mutex);
    if (state_->handle_bytes + bytes > 4 * state_->budget_bytes) return nullptr;
    state_->handle_bytes += bytes;
  }
  return {state_.get(), [state = state_, bytes](const State* /*unowned*/) {
            const std::scoped_lock lock(state->mutex);
            state->handle_bytes -= bytes;
          }};
}

void ReadContext::grow_gdal_cache(Index bytes) const {
  const std::scoped_lock lock(state_->mutex);
  if (bytes <= state_->gdal_cache_bytes) return;
  reserve_gdal_cache(bytes - std::exchange(state_->gdal_cache_bytes, bytes));
}

}  // namespace tessar::geo
