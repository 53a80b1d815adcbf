// Splits a filter's tile into strips. This file is included in each instruction set's namespace.

/// Returns whether any input cell of `tile`, or of its halo of `radius`, is NaN.
template <class T>
bool contains_nan(const FilterTile& tile, Shape radius) {
  for (Index row = -radius.rows; row < tile.region.shape.rows + radius.rows; ++row) {
    const T* cells = tile.get_input<T>(row, -radius.columns);
    tile.poller->add_work(tile.region.shape.columns + 2 * radius.columns);
    int has_nan = 0;
    for (Index i = 0; i < tile.region.shape.columns + 2 * radius.columns; ++i) {
      has_nan |= std::isnan(cells[i]) ? 1 : 0;
    }
    if (has_nan != 0) return true;
  }
  return false;
}

/// Returns strips of about `width` columns, whose rows fit the L1 cache. With `separate_edges`, the
/// cells whose windows leave the raster get narrow strips, so that the others can be free of NaN.
template <class T>
std::vector<FilterTile> split_into_strips(const Filter& filter, const FilterTile& tile, Index width,
                                          bool separate_edges) {
  const auto [rows, columns] = tile.region.shape;
  const Index radius = filter.get_support_radius().columns;
  const Index edge_width = ceil_div(radius, 32) * 32;
  const auto get_edge_width = [&](Index column) {
    return separate_edges && columns > 8 * edge_width && std::isnan(*tile.get_input<T>(0, column))
               ? edge_width
               : 0;
  };
  const Index first = get_edge_width(-radius);
  const Index end = columns - get_edge_width(columns + radius - 1);
  const Index count = std::max<Index>(1, ceil_div(end - first, std::max(width, 8 * radius)));
  const Index step = ceil_div(end - first, 64 * count) * 64;
  std::vector<FilterTile> strips;
  const auto add_strip = [&](Index from, Index to) {
    if (from < to) strips.push_back(tile.get_subtile({0, from, {rows, to - from}}, filter));
  };
  add_strip(0, first);
  for (Index from = first; from < end; from += step) add_strip(from, std::min(from + step, end));
  add_strip(end, columns);
  return strips;
}
