// Orders a program's instructions to minimize the number of live values.
#include <algorithm>

#include "compute/program.hpp"

namespace tessar {
namespace {

/// Redirects each use of an `Op::alias` to its operand.
void skip_aliases(Program& program) {
  const auto skip = [&](InstructionId& id) {
    if (id != no_instruction && program.instructions[id].op == Op::alias) {
      id = program.instructions[id].operands[0];
    }
  };
  for (Instruction& node : program.instructions) std::ranges::for_each(node.operands, skip);
  program.for_each_root(skip);
}

/// Orders a program's instructions depth first, except that the last use of a value runs as early
/// as possible. Two reductions over one stack thus advance together, and free each layer early.
class InstructionScheduler {
 public:
  explicit InstructionScheduler(Program& program)
      : instructions_(program.instructions),
        users_(instructions_.size()),
        new_ids_(instructions_.size(), no_instruction) {
    std::vector<bool> live(instructions_.size());
    program.for_each_root([&](InstructionId root) { live[root] = true; });
    for (auto id = static_cast<InstructionId>(instructions_.size()) - 1; id >= 0; --id) {
      for (const InstructionId operand : instructions_[id].operands) {
        if (!live[id] || operand == no_instruction) continue;
        live[operand] = true;
        if (users_[operand].empty() || users_[operand].back() != id) users_[operand].push_back(id);
      }
    }
    for (const auto& users : users_) pending_user_counts_.push_back(static_cast<int>(users.size()));
    for (InstructionId id = 0; id < std::ssize(instructions_); ++id) {
      if (live[id] && instructions_[id].op == Op::constant) append_node(id);
    }
  }

  /// Schedules `root` and its dependencies, and returns its new id.
  InstructionId schedule_root(InstructionId root) {
    for (std::vector<InstructionId> path{root}; !path.empty();) {
      if (const InstructionId next = find_unscheduled_operand(path.back());
          next != no_instruction) {
        path.push_back(next);
      } else {
        emit_instruction(path.back());
        path.pop_back();
      }
    }
    return new_ids_[root];
  }

  std::vector<Instruction> take_scheduled_instructions() { return std::move(order_); }

 private:
  [[nodiscard]] InstructionId find_unscheduled_operand(InstructionId id) const {
    for (const InstructionId operand : instructions_[id].operands) {
      if (operand != no_instruction && new_ids_[operand] == no_instruction) return operand;
    }
    return no_instruction;
  }

  /// Returns whether `id` can be scheduled now, and is the last user of one of its operands.
  [[nodiscard]] bool is_ready_last_use(InstructionId id) const {
    return new_ids_[id] == no_instruction && find_unscheduled_operand(id) == no_instruction &&
           std::ranges::any_of(instructions_[id].operands, [&](InstructionId operand) {
             return operand != no_instruction && pending_user_counts_[operand] == 1;
           });
  }

  /// Appends instruction `id` to the new order, and renumbers its operands.
  void append_node(InstructionId id) {
    new_ids_[id] = static_cast<InstructionId>(order_.size());
    for (InstructionId& operand : order_.emplace_back(instructions_[id]).operands) {
      if (operand != no_instruction) operand = new_ids_[operand];
    }
  }

  /// Schedules `first`, and then each instruction that thereby becomes a ready last use.
  void emit_instruction(InstructionId first) {
    for (std::vector<InstructionId> ready{first}; !ready.empty();) {
      const InstructionId id = ready.back();
      ready.pop_back();
      if (new_ids_[id] != no_instruction) continue;
      append_node(id);
      const auto consider_users = [&](InstructionId value) {
        std::ranges::copy_if(users_[value], std::back_inserter(ready),
                             [&](InstructionId user) { return is_ready_last_use(user); });
      };
      const auto& operands = instructions_[id].operands;
      std::vector<InstructionId> nearly_free;
      for (const auto* operand = operands.begin(); operand != operands.end(); ++operand) {
        if (*operand == no_instruction ||
            std::find(operands.begin(), operand, *operand) != operand) {
          continue;
        }
        if (--pending_user_counts_[*operand] == 1) nearly_free.push_back(*operand);
      }
      consider_users(id);
      std::ranges::for_each(nearly_free, consider_users);
    }
  }

  const std::vector<Instruction>& instructions_;
  std::vector<std::vector<InstructionId>> users_;
  std::vector<int> pending_user_counts_;  ///< Per value, its unscheduled users.
  std::vector<InstructionId> new_ids_;
  std::vector<Instruction> order_;
};

}  // namespace

Program schedule_instructions(Program program) {
  skip_aliases(program);
  InstructionScheduler scheduler(program);
  program.for_each_root([&](InstructionId& root) { root = scheduler.schedule_root(root); });
  program.instructions = scheduler.take_scheduled_instructions();
  return program;
}

}  // namespace tessar
