// Loads floats or doubles as a vector of doubles. It is included in each target's namespace.

namespace hn = hwy::HWY_NAMESPACE;

/// Loads floats or doubles from `cells` as a vector of doubles.
template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_wide(Tag tag, const T* cells) {
  if constexpr (std::is_same_v<T, double>) {
    return hn::LoadU(tag, cells);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>{}, cells));
  }
}
