// Queries on a program's inputs and roots.
#include "compute/program.hpp"

#include <algorithm>

namespace tessar {

double Program::get_bytes_per_cell() const {
  double bytes = 0;
  for (const CellFormat& input : inputs) bytes += input.get_cell_bytes();
  for (const ProgramOutput& output : outputs) bytes += get_output_format(output).get_cell_bytes();
  return bytes;
}

void Program::for_each_root(const std::function<void(InstructionId&)>& visit) {
  for (ProgramOutput& output : outputs) {
    visit(output.real);
    if (output.imaginary != no_instruction) visit(output.imaginary);
  }
  for (auto& flags : exception_flags) std::ranges::for_each(flags, visit);
}

}  // namespace tessar
