// The inverse Cholesky factors of a group of problems, one in each lane.

/// The inverse Cholesky factor of the selected atoms' Gram matrix, for one OMP problem per SIMD
/// lane. Its rows are stored interleaved in panels of `panel` rows.
class LaneFactor {
 public:
  explicit LaneFactor(int max_rows)
      : cells_(count_cells(max_rows)), inverse_squared_lengths_(max_rows + panel) {}

  /// Returns the number of complex vectors that store a factor of `rows` rows.
  static Index count_cells(int rows) { return get_panel_offset((rows + panel - 1) / panel); }

  /// Orthogonalizes a new atom against the `rows` earlier ones, given its inner products `overlaps`
  /// with them. Writes the new factor row to `direction`, and returns the atom's squared distance
  /// from their span. Both arrays need `padding_cells` finite cells of padding.
  Real project_atom(const Complex* HWY_RESTRICT overlaps, int rows,
                    Complex* HWY_RESTRICT direction) const {
    Real squared_length = splat(1.0F);
    std::fill_n(direction, rows + panel, splat(0.0F, 0.0F));
    // Both products use a panel while it is in the L1 cache. The order alternates, so that each
    // step starts with the panels that are still cached.
    const int panels = (rows + panel - 1) / panel;
    for (int index = 0; index < panels; ++index) {
      const int first = panel * (rows % 2 == 0 ? index : panels - 1 - index);
      const Complex* entries = &cells_[get_panel_offset(first / panel)];
      const int columns = std::min(first + panel, rows);
      std::array<Complex, panel> weights{};
      for (int column = 0; column < columns; ++column) {
        TESSAR_UNROLL
        for (int i = 0; i < panel; ++i) {
          weights[i] =
              add_conjugate_product(weights[i], entries[column * panel + i], overlaps[column]);
        }
      }
      TESSAR_UNROLL
      for (int i = 0; i < panel; ++i) {
        weights[i] = project_out(weights[i], inverse_squared_lengths_[first + i], squared_length);
      }
      for (int column = columns - 1; column >= 0; --column) {
        Complex sum = direction[column];
        TESSAR_UNROLL
        for (int i = 0; i < panel; ++i) {
          sum = add_product(sum, weights[i], entries[column * panel + i]);
        }
        direction[column] = sum;
      }
    }
    direction[rows] = splat(1.0F, 0.0F);
    return squared_length;
  }

  /// Stores `direction` as factor row `row`. A lane whose problem has stopped passes 0 for
  /// `inverse_squared_length`, which disables the row.
  void append_row(const Complex* direction, int row, Real inverse_squared_length) {
    Complex* entries = &cells_[get_panel_offset(row / panel)];
    if (row % panel == 0) {
      std::fill_n(entries, (row + panel) * panel, splat(0.0F, 0.0F));
      std::fill_n(&inverse_squared_lengths_[row], panel, splat(0.0F));
    }
    for (int column = 0; column <= row; ++column) {
      entries[column * panel + row % panel] = direction[column];
    }
    inverse_squared_lengths_[row] = inverse_squared_length;
  }

 private:
  /// The number of rows that are interleaved in memory.
  static constexpr int panel = 3;

  static Index get_panel_offset(Index index) { return index * (index + 1) / 2 * panel * panel; }

  Vectors<Complex> cells_;
  Vectors<Real> inverse_squared_lengths_;

 public:
  static constexpr int padding_cells = panel;
};
