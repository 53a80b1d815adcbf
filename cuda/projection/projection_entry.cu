// Instantiates the projection kernels.
#include "cuda/projection/entries.hpp"

namespace tessar::cuda {
namespace {

template <projection::CompressionStep Step>
Kernel<projection::CompressionArguments> make_compression_kernel() {
  return make_kernel<projection::CompressionBody<Step>, projection::CompressionArguments,
                     projection::compression_threads>();
}

/// Two resident blocks let one compute while the other builds its tables.
template <class Body>
Kernel<projection::TileArguments> make_tile_kernel() {
  return make_kernel<Body, projection::TileArguments, projection::tile_threads, 2>();
}

template <int Degree>
Kernel<projection::TileArguments> select_tile_kernel(bool is_flat, bool is_adjoint) {
  if (is_adjoint) return make_tile_kernel<projection::TileBody<Degree, false, true>>();
  return is_flat ? make_tile_kernel<projection::TileBody<Degree, true, false>>()
                 : make_tile_kernel<projection::TileBody<Degree, false, false>>();
}

}  // namespace

Kernel<projection::CompressionArguments> get_compression_kernel(projection::CompressionStep step) {
  using enum projection::CompressionStep;
  static const std::array kernels{
      make_compression_kernel<spread>(), make_compression_kernel<extract>(),
      make_compression_kernel<insert>(), make_compression_kernel<gather>()};
  return kernels[static_cast<std::size_t>(step)];
}

Kernel<projection::MergeArguments> get_merge_kernel(bool is_adjoint) {
  using projection::MergeArguments, projection::merge_threads;
  return is_adjoint ? make_kernel<projection::SplitBody, MergeArguments, merge_threads>()
                    : make_kernel<projection::MergeBody, MergeArguments, merge_threads>();
}

Kernel<projection::TileArguments> get_tile_kernel(const projection::Model& model, bool is_adjoint) {
  static_assert(projection::min_table_degree == 2 && projection::max_table_degree == 4);
  if (model.table_degree == 2) return select_tile_kernel<2>(model.is_flat, is_adjoint);
  if (model.table_degree == 3) return select_tile_kernel<3>(model.is_flat, is_adjoint);
  return select_tile_kernel<4>(model.is_flat, is_adjoint);
}

Kernel<projection::TileArguments> get_pixel_kernel(bool is_adjoint) {
  return is_adjoint ? make_tile_kernel<projection::PixelBody<true>>()
                    : make_tile_kernel<projection::PixelBody<false>>();
}

}  // namespace tessar::cuda
