#include "raster/engine/calculation_config.hpp"

#include "core/serialization.hpp"

namespace tessar::raster {

SourceList::SourceList(const CalculationConfig& config, const std::vector<Binding>& bindings)
    : cell_area_(config.cell_area) {
  const auto terms = config.grid.transform.value_or(Transform{}).coefficients;
  Payload hashed_parts{serialize_values(config.grid.shape, terms, config.area)};
  for (const Binding& binding : bindings) {
    for (const BoundFile& file : binding.files) {
      sources_.push_back(file.source);
      hashed_parts.push_back(file.label);
    }
  }
  if (config.clip) sources_.push_back(config.clip);
  for (int index = 0; index < std::ssize(sources_); ++index) {
    indices_.emplace(sources_[index].get(), index);
    for (const Band& band : sources_[index]->bands) hashed_parts.push_back(band.format.get_name());
  }
  hash_ = compute_hash(hashed_parts);
}

int SourceList::find_index(const Source* source) const {
  const auto entry = indices_.find(source);
  return entry != indices_.end() ? entry->second : static_cast<int>(sources_.size());
}

void SourceList::add_local_source(std::shared_ptr<Source> source) {
  indices_[source.get()] = -1 - static_cast<int>(local_sources_.size());
  local_sources_.push_back(std::move(source));
}

Source* SourceList::get_source(int index) {
  if (index < 0) {
    return -index <= std::ssize(local_sources_) ? local_sources_[-1 - index].get() : nullptr;
  }
  if (index < std::ssize(sources_)) return sources_[index].get();
  if (!cell_area_source_) cell_area_source_ = std::get<std::shared_ptr<Source>>(cell_area_());
  return cell_area_source_.get();
}

}  // namespace tessar::raster
