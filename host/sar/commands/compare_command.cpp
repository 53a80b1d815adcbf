// The compare command.
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"

namespace tessar::sar {
namespace {

/// Reads an image from `source`, which is FILE or FILE:VARIABLE. For a plain FILE,
/// `options.variable` selects the array if the file has several.
ComplexMatrix read_image(const std::string& source, const CompareOptions& options,
                         const MemoryLimit& memory) {
  if (io::extract_file_path(source) != source) {
    return io::read_array(source, io::ArrayKind::matrix, memory).to_complex_matrix();
  }
  const std::string& variable = options.variable;
  io::ArrayFile file(source, memory, options.arrays);
  const bool uses_variable =
      file.find_variable(variable) != nullptr || file.get_variable_count() > 1;
  return file
      .read_variable(file.select_variable(uses_variable ? variable : "", io::ArrayKind::matrix,
                                          option_reference("variable")))
      .to_complex_matrix();
}

}  // namespace

CompareResult run_compare(const CompareOptions& options, const runtime::JobContext& context) {
  const auto list_inputs = [&] {
    return std::vector{io::extract_file_path(options.image),
                       io::extract_file_path(options.reference)};
  };
  Job job(options.common, context, {}, list_inputs());
  const MemoryLimit& memory = options.common.memory;
  ComplexMatrix image = read_image(options.image, options, memory);
  const auto image_bytes = static_cast<double>(image.get_cells().size_bytes());
  const ComplexMatrix reference =
      read_image(options.reference, options, memory.subtract_bytes(image_bytes));
  if (image.get_shape() != reference.get_shape()) {
    throw Error("{} is {} and {} is {}; images must have the same shape", options.image,
                image.get_shape().to_string(), options.reference,
                reference.get_shape().to_string());
  }
  job.register_inputs(list_inputs);
  job.record_time(Phase::read);

  job.open_devices(2 * image_bytes);
  const auto comparison =
      add_error_context(options.reference, [&] { return compare_images(image, reference); });
  job.record_time(Phase::compute);

  if (!options.common.preview.empty()) {
    subtract_matrix(image, reference);
    write_preview(job, {std::move(image), {{"row"}, {"column"}}}, find_peak_magnitude(reference),
                  "The difference, against the reference's peak");
  }
  job.get_report().update({{"inputs", {options.image, options.reference}},
                           {"relative_error_db", comparison.error_db},
                           {"correlation", comparison.correlation},
                           {"histogram_cosine", comparison.histogram_cosine}});
  return {comparison, job.finish_job()};
}

}  // namespace tessar::sar
