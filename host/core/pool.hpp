// A thread-safe pool of reusable objects, each used by one thread at a time.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tessar {

/// Lends objects to threads, and keeps the returned ones for reuse.
template <class T>
class Pool {
 public:
  /// The deleter of a Handle, which returns the object to the pool.
  struct Releaser {
    Pool* pool;
    void operator()(T* object) const {
      std::unique_ptr<T> owner(object);
      const std::scoped_lock lock(pool->mutex_);
      pool->idle_.emplace_back(std::this_thread::get_id(), std::move(owner));
    }
  };

  /// Returns its object to the pool when destroyed. It must not outlive the pool.
  using Handle = std::unique_ptr<T, Releaser>;

  /// Returns an idle object, or a new one from `make_object()`. It prefers an object that this
  /// thread used last, because of its cache contents and file position.
  template <class Factory>
  Handle acquire_object(const Factory& make_object) {
    {
      const std::scoped_lock lock(mutex_);
      auto entry = std::ranges::find(idle_, std::this_thread::get_id(), &IdleEntry::first);
      if (entry == idle_.end()) entry = idle_.begin();
      if (entry != idle_.end()) {
        Handle handle(entry->second.release(), Releaser{this});
        idle_.erase(entry);
        return handle;
      }
    }
    return Handle(new T(make_object()), Releaser{this});
  }

 private:
  using IdleEntry = std::pair<std::thread::id, std::unique_ptr<T>>;

  std::mutex mutex_;
  std::vector<IdleEntry> idle_;
};

}  // namespace tessar
