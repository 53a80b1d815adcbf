// The arguments of a generated CUDA kernel, and its accessors for cells. NVRTC compiles this text.
// Rows and columns are relative to the first output cell of the launch.
#ifndef TESSAR_KERNELS_CELL_LAUNCH_HPP
#define TESSAR_KERNELS_CELL_LAUNCH_HPP

// NOLINTBEGIN(*-avoid-c-arrays): NVRTC has no standard library

namespace tessar::cell {

/// The threads per block of a program's kernel.
constexpr int block_threads = 256;

/// The number of views that are passed as kernel parameters.
constexpr int max_inline_views = 64;

/// The address of a plane's cell at row 0 and column 0, and its strides in bytes, of any sign.
struct View {
  char* origin;
  long long row_stride;
  long long column_stride;
};

/// A rectangle of cells, which excludes the row `bottom` and the column `right`.
struct Bounds {
  int top;
  int left;
  int bottom;
  int right;
};

/// The single argument of a generated kernel.
struct Launch {
  char* scratch;
  const long long* table;    ///< A filter's window, or a program too long to unroll.
  const double* parameters;  ///< The values of `Op::parameter`.
  unsigned long long* exception_counts;
  int rows;
  int columns;
  int first_row;  ///< With `first_column`, the position of the first output cell on the raster.
  int first_column;
  Bounds raster;

  // The members for programs. A block computes a tile that is 2^`thread_column_bits` threads wide.
  int thread_column_bits;
  unsigned tiles_per_row;
  unsigned tile_count;
  int has_aligned_inputs;  ///< Whether `get_aligned_pack` may be used for all inputs.
  int has_aligned_outputs;

  // The members for filters.
  Bounds readable;  ///< The input cells that are both in the raster and within the halo.
  int halo_rows;
  int halo_columns;
  double parameter;
  int preserve_nodata;
  int levels;  ///< `FilterSource::level_count`.
  int phase;

  const View* extra_views;  ///< The views after the first `max_inline_views`.
  View views[max_inline_views];
};

/// Consecutive cells that a thread loads or stores together. `Parts` is 2 for complex cells.
template <class T, int Parts, int Count>
struct alignas(sizeof(T) * Parts * Count < 16 ? sizeof(T) * Parts * Count : 16) Pack {
  T cells[Count][Parts];
};

#if defined(__CUDACC_RTC__) || defined(TESSAR_EMULATED)

#ifdef __CUDACC_RTC__

__device__ __forceinline__ char* get_shared_memory() {
  extern __shared__ __align__(16) char dynamic_shared[];
  return dynamic_shared;
}

/// Tells the compiler that `address` is in global memory, which has faster instructions.
template <class T>
__device__ __forceinline__ T* assume_global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Loads a value that the kernel does not write, so the load may be issued before earlier stores.
template <class T>
__device__ __forceinline__ T load_read_only(const T* address) {
  return __ldg(address);
}

/// Returns `address + count * stride` with a 32-bit multiplication, which the compiler would widen.
__device__ __forceinline__ char* advance_address(char* address, int count, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(stride));
  return address;
}

#else

inline char* get_shared_memory() { return static_cast<char*>(emulated_thread.shared_memory); }

template <class T>
T* assume_global(T* address) {
  return address;
}

template <class T>
T load_read_only(const T* address) {
  return *address;
}

inline char* advance_address(char* address, int count, int stride) {
  return address + static_cast<long long>(count) * stride;
}

#endif

/// Reinterprets the low bytes of `bits` as a `T`.
template <class T>
__device__ __forceinline__ T from_bits(unsigned long long bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// Returns the value of the cells outside the raster: NaN, or 0 for integers.
template <class T>
__device__ __forceinline__ T get_outside_value() {
  if constexpr (static_cast<T>(0.5) != 0) return static_cast<T>(from_bits<float>(0x7fc00000));
  return 0;
}

__device__ __forceinline__ View get_view(const Launch& launch, long long index) {
  return index < max_inline_views ? launch.views[index]
                                  : assume_global(launch.extra_views)[index - max_inline_views];
}

__device__ __forceinline__ bool contains_cell(const Bounds& bounds, long long row,
                                              long long column) {
  return static_cast<int>(row) >= bounds.top && static_cast<int>(row) < bounds.bottom &&
         static_cast<int>(column) >= bounds.left && static_cast<int>(column) < bounds.right;
}

/// Returns whether `bounds` contains the cells from (`top`, `left`) to before (`bottom`, `right`).
__device__ __forceinline__ bool contains_cells(const Bounds& bounds, int top, int left, int bottom,
                                               int right) {
  return top >= bounds.top && left >= bounds.left && bottom <= bounds.bottom &&
         right <= bounds.right;
}

/// Returns whether a filter may load all of these input cells without a check.
__device__ __forceinline__ bool is_readable(const Launch& launch, int top, int left, int bottom,
                                            int right) {
  return contains_cells(launch.readable, top, left, bottom, right);
}

/// Returns the address of a cell. Its position fits in an int, but with 64-bit positions the
/// compiler derives the addresses of consecutive cells by addition.
template <class T>
__device__ __forceinline__ T* get_cell_address(const View& view, long long row, long long column) {
  return assume_global(
      reinterpret_cast<T*>(view.origin + row * view.row_stride + column * view.column_stride));
}

/// Loads a cell, or its imaginary part if `part` is 1.
template <class T>
__device__ __forceinline__ T load_part(const View& view, long long row, long long column,
                                       int part) {
  return load_read_only(get_cell_address<T>(view, row, column) + part);
}

/// Calls `load_part` for a cell that may be outside the raster.
template <class T>
__device__ __forceinline__ T load_checked_part(const Launch& launch, const View& view,
                                               long long row, long long column, int part) {
  return contains_cell(launch.raster, row, column) ? load_part<T>(view, row, column, part)
                                                   : get_outside_value<T>();
}

/// Returns the pack that starts at `column + offset`. The view's rows must be contiguous, aligned
/// for the pack and less than 2 GiB apart. A constant `offset` costs no instruction.
template <class T, int Parts, int Count>
__device__ __forceinline__ Pack<T, Parts, Count>& get_aligned_pack(const View& view, int row,
                                                                   int column, int offset) {
  constexpr int cell_bytes = sizeof(T) * Parts;
  char* first = advance_address(
      advance_address(view.origin, row, static_cast<int>(view.row_stride)), column, cell_bytes);
  return *assume_global(reinterpret_cast<Pack<T, Parts, Count>*>(first + offset * cell_bytes));
}

/// Loads a pack cell by cell, with any strides and at any position.
template <class T, int Parts, int Count>
__device__ __forceinline__ Pack<T, Parts, Count> gather_pack(const Launch& launch, const View& view,
                                                             long long row, long long column) {
  Pack<T, Parts, Count> pack;
#pragma unroll
  for (int i = 0; i < Count * Parts; ++i) {
    pack.cells[i / Parts][i % Parts] =
        load_checked_part<T>(launch, view, row, column + i / Parts, i % Parts);
  }
  return pack;
}

/// Stores those cells of a pack that are within the launch's columns, with any strides.
template <class T, int Parts, int Count>
__device__ __forceinline__ void scatter_pack(const Launch& launch, const View& view, long long row,
                                             long long column, const Pack<T, Parts, Count>& pack) {
#pragma unroll
  for (int i = 0; i < Count * Parts; ++i) {
    if (column + i / Parts < launch.columns) {
      get_cell_address<T>(view, row, column + i / Parts)[i % Parts] =
          pack.cells[i / Parts][i % Parts];
    }
  }
}

/// Returns a part of cell `index` of two consecutive packs.
template <class T, int Parts, int Count>
__device__ __forceinline__ T select_part(const Pack<T, Parts, Count>& first,
                                         const Pack<T, Parts, Count>& second, int index, int part) {
  return index < Count ? first.cells[index][part] : second.cells[index - Count][part];
}

/// Returns this thread's value that starts `offset` bytes into each thread's scratch memory. The
/// values of all threads are adjacent.
template <class T>
__device__ __forceinline__ T& get_scratch_value(const Launch& launch, long long offset) {
  return assume_global(reinterpret_cast<T*>(
      launch.scratch +
      offset * gridDim.x * block_threads))[blockIdx.x * block_threads + threadIdx.x];
}

/// Increments the count of `exception` if `flag` is set in a cell of the launch. Exceptions are
/// rare, so an atomic add is cheap.
__device__ __forceinline__ void count_exception(const Launch& launch, long long exception,
                                                long long column, unsigned char flag) {
  if (flag != 0 && static_cast<int>(column) < launch.columns) {
    atomicAdd(assume_global(launch.exception_counts + exception), 1ULL);
  }
}

/// Calls `Program::compute_cells` for this thread's `Program::cell_count` cells of `tile`.
template <class Program, class... Reducer>
__device__ __forceinline__ void compute_tile(const Launch& launch, unsigned tile,
                                             Reducer&... reducer) {
  const int bits = launch.thread_column_bits;
  const unsigned tile_row = tile / launch.tiles_per_row;
  const unsigned tile_column = tile - tile_row * launch.tiles_per_row;
  const int row = static_cast<int>(tile_row * (block_threads >> bits) + (threadIdx.x >> bits));
  const int column = static_cast<int>((tile_column << bits) + (threadIdx.x & ((1U << bits) - 1))) *
                     Program::cell_count;
  if (row < launch.rows && column < launch.columns) {
    Program::compute_cells(launch, row, column, reducer...);
  }
}

/// Calls `compute_tile` for all tiles, with a grid of any size.
template <class Program, class... Reducer>
__device__ __forceinline__ void compute_tiles(const Launch& launch, Reducer&... reducer) {
  for (unsigned tile = blockIdx.x; tile < launch.tile_count; tile += gridDim.x) {
    compute_tile<Program>(launch, tile, reducer...);
  }
}

#endif

}  // namespace tessar::cell

// NOLINTEND(*-avoid-c-arrays)

#endif
