#include "api/boundary.hpp"

#include <mutex>

#include "core/aligned_buffer.hpp"
#include "core/parallel.hpp"

namespace tessar::api {
namespace {

/// A Progress that stores the warnings for `Result::warnings`.
class WarningCollector final : public Progress {
 public:
  void report_warning(std::string_view text) override {
    const std::scoped_lock lock(mutex_);
    warnings.push_back(format_option_references(text));
  }

  std::vector<std::string> warnings;

 private:
  std::mutex mutex_;
};

}  // namespace

Result translate_exceptions(const std::function<void(Result&, Progress&)>& function) try {
  WarningCollector collector;
  Result result;
  function(result, collector);
  result.warnings = std::move(collector.warnings);
  return result;
} catch (const Error& error) {
  const std::string message = format_option_references(options::format_error(error));
  if (error.get_kind() == ErrorKind::usage) throw api::UsageError(message);
  if (error.get_kind() == ErrorKind::io) throw api::IoError(message);
  if (error.get_kind() == ErrorKind::memory) throw OutOfMemoryError(message);
  if (error.get_kind() == ErrorKind::device) throw api::DeviceError(message);
  throw std::runtime_error(message);
}

std::vector<std::string> apply_options(options::OptionTable& table,
                                       std::span<const std::string> arguments) {
  std::vector<std::string> operands;
  while (!arguments.empty()) {
    const std::string& argument = arguments.front();
    arguments = arguments.subspan(1);
    if (argument.size() < 2 || !argument.starts_with('-')) {
      operands.push_back(argument);
      continue;
    }
    // The value is attached, as in --name=value and -ovalue, or in the following arguments.
    const bool is_long = argument.starts_with("--");
    const std::size_t name_end = is_long ? std::min(argument.find('='), argument.size()) : 2;
    const std::string name = argument.substr(0, name_end).substr(is_long ? 2 : 1);
    table.set_value(name, name_end < argument.size()
                              ? argument.substr(name_end + (is_long ? 1 : 0))
                              : table.get_option(name).consume_value(arguments));
  }
  if (!table.process.hosts.empty()) {
    throw tessar::UsageError("{} works only on the command line", option_reference("hosts"));
  }
  return operands;
}

void run_in_arena(runtime::CommonOptions& common, const std::function<void()>& function) {
  tbb::task_arena(std::exchange(common.threads, std::nullopt).value_or(get_thread_count()))
      .execute(function);
}

void check_array(const Array& array, std::string_view name) {
  if (array.rows < 1 || array.columns < 1 || array.layers < 0 || array.cells == nullptr) {
    throw tessar::UsageError("{} has no cells", name);
  }
}

void allocate_cells(Result& result, Index cell_bytes, const MemoryLimit& memory) {
  const double bytes = static_cast<double>(result.layers * cell_bytes) *
                       static_cast<double>(result.rows * result.columns);
  memory.require_bytes(bytes, "a result in memory");
  const auto buffer = std::make_shared<AlignedBuffer>(static_cast<std::size_t>(bytes));
  result.bytes = {buffer, buffer->get_pointer<std::byte>()};
}

}  // namespace tessar::api
