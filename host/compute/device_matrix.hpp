// A matrix in the memory of the CPU or of a GPU.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/matrix.hpp"
#include "kernels/radar/views.hpp"

namespace tessar {

class SarAccelerator;

/// The memory of a GPU that holds `DeviceMatrix`es. Each function throws a DeviceError if it fails.
class MatrixMemory {
 public:
  virtual ~MatrixMemory() = default;

  /// Returns uninitialized memory, which is released in the order of the queued work.
  virtual std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) = 0;
  /// Queues a copy from `host`, which may be reused on return.
  virtual void upload_bytes(void* device, const void* host, std::size_t bytes) = 0;
  /// Copies to `host` after all queued work, and waits for the copy.
  virtual void download_bytes(void* host, const void* device, std::size_t bytes) = 0;
};

/// Returns the memory of `gpu`.
MatrixMemory& get_matrix_memory(SarAccelerator& gpu);

/// A move-only, row-major matrix on a GPU, which it must not outlive, or on the host. Wherever a
/// function takes a pointer to a `SarAccelerator`, null means the host.
template <class T>
class DeviceMatrix {
  /// The kernels' type for a cell.
  using Cell = std::conditional_t<std::is_same_v<T, Sample>, radar::Complex, T>;

 public:
  DeviceMatrix() = default;

  /// Takes over a host matrix.
  DeviceMatrix(Matrix<T>&& host)  // NOLINT(*-explicit-*)
      : shape_(host.get_shape()), owned_(std::make_unique<Matrix<T>>(std::move(host))) {}

  /// Allocates a matrix. Its cells are zero on the host, and uninitialized on a GPU.
  DeviceMatrix(SarAccelerator* gpu, Shape shape) : shape_(shape), gpu_(gpu) {
    if (gpu == nullptr) {
      owned_ = std::make_unique<Matrix<T>>(shape);
    } else if (!empty()) {
      gpu_cells_ = get_matrix_memory(*gpu).allocate_bytes(count_bytes());
    }
  }

  /// Returns a copy of `values` as one row.
  static DeviceMatrix from_values(SarAccelerator* gpu, std::span<const T> values) {
    DeviceMatrix row(gpu, {1, std::ssize(values)});
    row.assign_cells(values.data());
    return row;
  }

  /// Returns a view of `host`, which must outlive it. Writing to the view first makes it a copy.
  static DeviceMatrix borrow(const Matrix<T>& host) {
    DeviceMatrix view;
    view.shape_ = host.get_shape();
    view.borrowed_ = &host;
    return view;
  }

  [[nodiscard]] SarAccelerator* get_gpu() const { return gpu_; }
  [[nodiscard]] Shape get_shape() const { return shape_; }
  [[nodiscard]] Index get_row_count() const { return shape_.rows; }
  [[nodiscard]] Index get_column_count() const { return shape_.columns; }
  [[nodiscard]] bool empty() const { return shape_.count_cells() == 0; }

  /// Return the cells of a matrix that is on the host.
  [[nodiscard]] const Matrix<T>& get_host() const { return owned_ ? *owned_ : *borrowed_; }
  [[nodiscard]] Matrix<T>& get_mutable_host() {
    if (!owned_) owned_ = std::make_unique<Matrix<T>>(borrowed_->clone());
    return *owned_;
  }

  /// Return the view that an operation on this matrix's device reads or writes.
  [[nodiscard]] radar::Cells<const Cell> get_view() const {
    const void* cells = gpu_cells_.get();
    if (gpu_ == nullptr && !empty()) cells = get_host().data();
    return {static_cast<const Cell*>(cells), shape_.columns};
  }
  [[nodiscard]] radar::Cells<Cell> get_mutable_view() {
    void* cells = gpu_cells_.get();
    if (gpu_ == nullptr && !empty()) cells = get_mutable_host().data();
    return {static_cast<Cell*>(cells), shape_.columns};
  }

  /// Returns the cells on the device `gpu`, for reading. If they are there already, the result is a
  /// view that must not outlive them.
  [[nodiscard]] DeviceMatrix share_with(SarAccelerator* gpu) const {
    if (gpu == nullptr) {
      return gpu_ == nullptr ? borrow(get_host()) : DeviceMatrix(download_cells());
    }
    if (gpu_ == nullptr) {
      DeviceMatrix copy(gpu, shape_);
      copy.assign_cells(get_host().data());
      return copy;
    }
    DeviceMatrix view;
    view.shape_ = shape_;
    view.gpu_ = gpu_;
    view.gpu_cells_ = gpu_cells_;
    return view;
  }

  /// Returns this matrix on the device `gpu`, without a copy if it is there already.
  [[nodiscard]] DeviceMatrix move_to(SarAccelerator* gpu) && {
    return gpu == gpu_ ? std::move(*this) : share_with(gpu);
  }

  /// Returns this matrix as a host matrix, without a copy if it owns one.
  [[nodiscard]] Matrix<T> to_host() && {
    return gpu_ == nullptr ? std::move(get_mutable_host()) : download_cells();
  }

  /// Returns a host copy of the cells.
  [[nodiscard]] std::vector<T> to_vector() const {
    const DeviceMatrix host = share_with(nullptr);
    const std::span cells = host.get_host().get_cells();
    return {cells.begin(), cells.end()};
  }

 private:
  [[nodiscard]] std::size_t count_bytes() const { return shape_.count_cells() * sizeof(T); }

  void assign_cells(const T* host) {
    if (gpu_ == nullptr) {
      std::copy_n(host, shape_.count_cells(), owned_->data());
    } else if (!empty()) {
      get_matrix_memory(*gpu_).upload_bytes(gpu_cells_.get(), host, count_bytes());
    }
  }

  [[nodiscard]] Matrix<T> download_cells() const {
    Matrix<T> host(shape_);
    if (!empty()) {
      get_matrix_memory(*gpu_).download_bytes(host.data(), gpu_cells_.get(), count_bytes());
    }
    return host;
  }

  static const Matrix<T>& get_empty_matrix() {
    static const Matrix<T> matrix;
    return matrix;
  }

  Shape shape_;
  SarAccelerator* gpu_ = nullptr;
  std::shared_ptr<std::byte> gpu_cells_;
  std::unique_ptr<Matrix<T>> owned_;
  const Matrix<T>* borrowed_ = &get_empty_matrix();
};

using DeviceSamples = DeviceMatrix<Sample>;

}  // namespace tessar
