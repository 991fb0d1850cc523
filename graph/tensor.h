// Data on the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iosfwd>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "lazygrad/graph/dtype.h"
#include "lazygrad/graph/shape.h"

namespace lazygrad {

struct Layout;

// Copies share the buffer. A tensor that could not be made holds the error, and whatever takes it
// reports that error. Reading one wrongly throws, as StatusOr::value() does.
class Tensor {
 public:
  Tensor();
  explicit Tensor(absl::Status error);

  template <class T>
  static Tensor of(Shape shape, std::vector<T> values) {
    Tensor tensor = to_hold(std::move(shape), dtype_of<T>(), values.size());
    if (tensor.status().ok()) std::copy(values.begin(), values.end(), tensor.data<T>().begin());
    return tensor;
  }
  template <class T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }
  // Borrows data: row-major unless strides (in elements) say otherwise, read-only if T is const.
  template <class T>
  static Tensor view(Shape shape, T* data, Ints strides = {}) {
    return over(std::move(shape), dtype_of<T>(), data, std::move(strides), std::is_const_v<T>);
  }
  // The same for any dtype. `owner` is kept for as long as the tensor or a copy lives.
  static Tensor over(Shape shape, DType dtype, const void* data, Ints strides = {},
                     bool read_only = false, std::shared_ptr<const void> owner = {});
  static Tensor zeros(Shape shape, DType dtype = DType::f32);
  static Tensor uninitialized(Shape shape, DType dtype);

  const absl::Status& status() const { return status_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * size_of(dtype_); }
  bool is_dense() const { return strides_.empty(); }
  Ints strides() const;  // In elements.
  Layout layout() const;
  std::byte* bytes() const { return data_; }  // The first element.

  Tensor rows(int64_t begin, int64_t end) const;  // A view along axis 0.
  Tensor viewed(const Layout& layout) const;      // Other elements of the same buffer.
  Tensor reshaped(Shape shape) const;             // A view if this is dense.
  Tensor dense() const;                           // A copy only if this is strided.
  Tensor clone() const;
  Tensor to(DType dtype) const;  // Dense; a copy only if needed. Converts as `cast` does.
  // Stores the elements at `out`, dense, as `dtype`.
  void copy_to(void* out, DType dtype) const;

  template <class T>
  std::span<T> data() & {  // T must be the dtype.
    return {first<T>(), dense_size()};
  }
  template <class T>
  std::span<const T> data() const& {
    return {first<const T>(), dense_size()};
  }
  template <class T>
  void data() const&& = delete;  // It would dangle.
  template <class T>
  T* first() const {  // Where strides() count from.
    require_type(dtype_of<T>(), !std::is_const_v<T>);
    return reinterpret_cast<T*>(data_);
  }
  template <class T>
  T item() const {  // Converts.
    require_one_element();
    Stored<T> value{};
    copy_to(&value, dtype_of<Stored<T>>());
    return static_cast<T>(value);
  }
  template <class T>
  std::vector<T> to_vector() const {  // Converts.
    const Tensor converted = to(dtype_of<Stored<T>>());
    const auto values = converted.template data<Stored<T>>();
    return std::vector<T>(values.begin(), values.end());
  }

 private:
  // Integer types that are no dtype, such as size_t, are read through i64.
  template <class T>
  using Stored = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool> &&
                                        !std::is_same_v<T, uint8_t> && !std::is_same_v<T, int32_t>,
                                    int64_t, T>;

  static Tensor to_hold(Shape shape, DType dtype, size_t count);
  void require_type(DType dtype, bool for_writing) const;
  size_t dense_size() const;
  void require_one_element() const;

  absl::Status status_;
  DType dtype_ = DType::f32;
  bool read_only_ = false;
  Shape shape_;
  Ints strides_;  // Empty when dense.
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// As NumPy prints it.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace lazygrad
