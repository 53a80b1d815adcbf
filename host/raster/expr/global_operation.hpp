// Operations in which a result cell may depend on any operand cell, so that they need their own
// passes over the raster. The compiler only records them; each domain defines and computes its own.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/regions/region_operation.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::raster {
class Calculation;
}

namespace tessar::expr {

/// The operands and the result format of one application of a global operation.
struct GlobalOperands {
  std::vector<InstructionId> steps;          ///< Floating-point cells with NaN for NoData.
  PerException<InstructionId> exceptions{};  ///< Flags counted with the operands.
  Band result;                               ///< How the cells of the result are stored.
};

/// A type-erased whole-raster operation. It wraps a struct of parameters with `operator==` and
/// `std::shared_ptr<Source> compute(const GlobalOperands&, raster::Calculation&) const`. If a GPU
/// can compute the operation, the struct also has `to_region_operation()`.
class GlobalOperation {
 public:
  template <class Parameters>
    requires(!std::same_as<Parameters, GlobalOperation>)
  GlobalOperation(Parameters parameters)  // NOLINT(*-explicit-*)
      : parameters_(std::move(parameters)),
        compute_([](const std::any& self, const GlobalOperands& operands,
                    raster::Calculation& calculation) -> std::shared_ptr<Source> {
          return std::any_cast<const Parameters&>(self).compute(operands, calculation);
        }),
        equals_([](const std::any& self, const std::any& other) {
          return other.type() == typeid(Parameters) &&
                 std::any_cast<const Parameters&>(self) == std::any_cast<const Parameters&>(other);
        }) {
    if constexpr (requires(const Parameters& stored) { stored.to_region_operation(); }) {
      region_operation_ = std::any_cast<const Parameters&>(parameters_).to_region_operation();
    }
  }

  /// Returns the equivalent operation on a GPU's arrays, if there is one.
  [[nodiscard]] const std::optional<regions::RegionOperation>& get_region_operation() const {
    return region_operation_;
  }

  /// Runs the operation's passes and returns its result, a source of one band on the full grid.
  std::shared_ptr<Source> compute(const GlobalOperands& operands,
                                  raster::Calculation& calculation) const {
    return compute_(parameters_, operands, calculation);
  }

  bool operator==(const GlobalOperation& other) const {
    return equals_(parameters_, other.parameters_);
  }

 private:
  std::any parameters_;
  std::shared_ptr<Source> (*compute_)(const std::any&, const GlobalOperands&, raster::Calculation&);
  bool (*equals_)(const std::any&, const std::any&);
  std::optional<regions::RegionOperation> region_operation_;
};

/// Returns the floating-point type in which `values` are passed to a global operation.
CellType get_operand_type(const Graph& graph, Values values);

/// Records `operation` and returns its result, whose cells are stored as `result` describes. Each
/// operand is converted to `operand_type`, by default to its own `get_operand_type`. Throws a
/// UsageError if an operand is complex or multilooked.
Value apply_global(const Call& call, const GlobalOperation& operation, Values operands,
                   const Band& result, std::optional<CellType> operand_type = {});

/// Calls `apply_global` for an operation that only selects among the cell values of `model`, such
/// as a zonal maximum. The result keeps the type and metadata of `model`.
Value apply_global_selection(const Call& call, const GlobalOperation& operation, Values operands,
                             const Value& model);

/// Calls `apply_global` for an operation that counts cells. Each count is at least `min_count`.
Value apply_global_count(const Call& call, const GlobalOperation& operation, Values operands,
                         ScalarValue min_count);

}  // namespace tessar::expr
