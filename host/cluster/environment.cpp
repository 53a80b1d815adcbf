#include "cluster/environment.hpp"

#include <array>
#include <charconv>
#include <cstdlib>

namespace tessar::cluster {
namespace {

/// Returns the environment variable `name` as an integer, or -1 if it is unset or not one.
int read_integer_variable(const char* name) {
  const std::string text = get_environment_variable(name).value_or("");
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

std::optional<std::string> get_environment_variable(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(*-mt-unsafe): set only before threads start
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

World detect_world() {
  // SLURM_NTASKS is not used: it is also set in a batch script, which is a single process.
  constexpr std::array<std::array<const char*, 2>, 3> names{
      {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
       {"PMI_RANK", "PMI_SIZE"},
       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};
  for (const auto& [rank, ranks] : names) {
    const World world{read_integer_variable(rank), read_integer_variable(ranks)};
    if (world.rank >= 0 && world.rank < world.rank_count) return world;
  }
  return {};
}

}  // namespace tessar::cluster
