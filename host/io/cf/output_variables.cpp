// Divides the bands of a named stack into variables, which share the dimensions that are equal.
#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "core/variable_dimension.hpp"
#include "io/cf/output_plan.hpp"

namespace tessar::cf {
namespace {

/// Plans the variable `name` for those of `bands` that have the `indices`.
OutputPlan plan_named_variable(const Grid& grid, std::span<const Band> bands, Convention convention,
                               const std::string& name, std::vector<Index> indices) {
  const std::shared_ptr<const VariableInfo>& shared = bands[indices[0]].labels->variable;
  const auto info = std::make_shared<VariableInfo>(shared ? *shared : VariableInfo{});
  info->name = name;
  std::vector<Band> own;
  own.reserve(indices.size());
  for (const Index index : indices) {
    Band& band = own.emplace_back(bands[index]);
    std::vector<LayerCoordinate> coordinates = band.labels->coordinates;
    std::erase_if(coordinates, [](const LayerCoordinate& coordinate) {
      return coordinate.dimension->name == variable_dimension;
    });
    band.labels = std::make_shared<const LayerLabels>(info, std::move(coordinates));
  }
  OutputPlan plan = plan_output(grid, own, convention);
  plan.bands = std::move(indices);
  return plan;
}

/// The dimensions and coordinates that the variables of a file have so far.
class SharedCoordinates {
 public:
  /// Adds those of `variable`. One that differs from an earlier one of its name is renamed.
  void add_variable(Variable& variable) {
    for (std::size_t axis = 0; axis < variable.shape.size(); ++axis) {
      std::string& name = variable.dimension_names[axis];
      const auto coordinate =
          std::ranges::find(variable.coordinates, name, &CoordinateVariable::name);
      const bool has_coordinate = coordinate != variable.coordinates.end();
      Contents contents = has_coordinate ? read_contents(*coordinate) : Contents{};
      contents.length = variable.shape[axis];
      name = choose_name(name, contents);
      if (has_coordinate) coordinate->name = name;
    }
    for (CoordinateVariable& coordinate : variable.coordinates) {
      if (std::ranges::contains(variable.dimension_names, coordinate.name)) continue;
      Contents contents = read_contents(coordinate);
      for (const std::size_t axis : coordinate.axes) {
        contents.dimension_names.push_back(variable.dimension_names[axis]);
      }
      coordinate.name = choose_name(coordinate.name, contents);
    }
  }

  [[nodiscard]] bool contains_name(const std::string& name) const { return named_.contains(name); }

 private:
  struct Contents {
    std::vector<double> values;
    std::vector<std::string> texts;
    Attributes attributes;
    Index length = 0;                          ///< Of a dimension.
    std::vector<std::string> dimension_names;  ///< Of an auxiliary coordinate.

    bool operator==(const Contents&) const = default;
  };

  /// Two-dimensional coordinates belong to the grid, so they are equal without being compared.
  static Contents read_contents(const CoordinateVariable& coordinate) {
    const bool is_compared = coordinate.read_stored_values && coordinate.axes.size() < 2;
    return {is_compared ? coordinate.read_stored_values() : std::vector<double>{}, coordinate.texts,
            coordinate.attributes};
  }

  /// Returns the first of `name`, `name`_2, `name`_3 and so on that is new or has `contents`.
  std::string choose_name(const std::string& name, const Contents& contents) {
    std::string candidate = name;
    for (int number = 2; named_.try_emplace(candidate, contents).first->second != contents;
         ++number) {
      candidate = name + '_' + std::to_string(number);
    }
    return candidate;
  }

  std::map<std::string, Contents> named_;
};

}  // namespace

std::vector<OutputPlan> plan_outputs(const Grid& grid, std::span<const Band> bands,
                                     Convention convention) {
  std::vector<std::string> names;
  std::map<std::string, std::vector<Index>> members;
  for (const auto [index, band] : std::views::enumerate(bands)) {
    const std::string name = get_variable_coordinate(band);
    if (name.empty()) {
      std::vector<OutputPlan> single;
      single.push_back(plan_output(grid, bands, convention));
      return single;
    }
    if (!members.contains(name)) names.push_back(name);
    members[name].push_back(index);
  }
  std::vector<OutputPlan> plans;
  SharedCoordinates shared;
  for (const std::string& name : names) {
    plans.push_back(plan_named_variable(grid, bands, convention, name, std::move(members[name])));
    shared.add_variable(plans.back().variable);
  }
  std::set<std::string> used_names;
  for (OutputPlan& plan : plans) {
    std::string& name = plan.variable.name;
    while (shared.contains_name(name) || !used_names.insert(name).second) name.insert(0, "value_");
  }
  return plans;
}

}  // namespace tessar::cf
