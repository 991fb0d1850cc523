#include "lazygrad/graph/tensor.h"

#include <cstring>

#include "lazygrad/graph/element.h"
#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

void throw_if_error(const absl::Status& status) {
  if (!status.ok()) throw absl::BadStatusOrAccess(status);
}

template <class To, class From>
void convert_all(const From* from, int64_t count, To* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
}

}  // namespace

Tensor::Tensor() {
  static const absl::Status unset = absl::FailedPreconditionError("the tensor was never set");
  status_ = unset;
}

Tensor::Tensor(absl::Status error) : status_(std::move(error)) {}

Tensor Tensor::over(Shape shape, DType dtype, const void* data, Ints strides, bool read_only,
                    std::shared_ptr<const void> owner) {
  if (!shape.is_known()) return Tensor(invalid("a tensor needs numbers as sizes, not ", shape));
  if (const std::string fault = fault_of(shape); !fault.empty()) return Tensor(invalid(fault));
  if (!strides.empty() && std::ssize(strides) != shape.rank()) {
    return Tensor(
        invalid("shape ", shape, " needs ", shape.rank(), " strides, not ", strides.size()));
  }
  Tensor tensor(absl::OkStatus());
  tensor.dtype_ = dtype;
  tensor.read_only_ = read_only;
  tensor.size_ = shape.count().size();
  if (!strides.empty() && !Layout{shape.sizes(), strides}.is_dense()) {
    tensor.strides_ = std::move(strides);
  }
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::uninitialized(Shape shape, DType dtype) {
  Tensor tensor = over(std::move(shape), dtype, nullptr);
  if (!tensor.status_.ok()) return tensor;
  absl::StatusOr<Memory> memory = allocate(tensor.byte_size());
  if (!memory.ok()) return Tensor(in_context(str(dtype, tensor.shape_), memory.status()));
  tensor.data_ = memory->get();
  tensor.owner_ = *std::move(memory);
  return tensor;
}

Tensor Tensor::zeros(Shape shape, DType dtype) {
  Tensor tensor = uninitialized(std::move(shape), dtype);
  if (tensor.status_.ok()) std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::to_hold(Shape shape, DType dtype, size_t count) {
  if (shape.is_known() && shape.count() != count) {
    return Tensor(invalid("shape ", shape, " holds ", shape.count(), " values, not ", count));
  }
  return uninitialized(std::move(shape), dtype);
}

Ints Tensor::strides() const { return layout().strides; }

Layout Tensor::layout() const {
  return is_dense() ? Layout::dense(shape_.sizes()) : Layout{shape_.sizes(), strides_};
}

Tensor Tensor::viewed(const Layout& layout) const {
  if (!status_.ok()) return *this;
  const int64_t skipped = layout.count() == 0 ? 0 : layout.offset * size_of(dtype_);
  return over(layout.sizes, dtype_, data_ + skipped, layout.strides, read_only_, owner_);
}

Tensor Tensor::rows(int64_t begin, int64_t end) const {
  if (!status_.ok()) return *this;
  if (shape_.rank() == 0 || begin < 0 || begin > end || end > shape_[0].size()) {
    return Tensor(absl::OutOfRangeError(str("rows ", begin, " to ", end, " are not in ", shape_)));
  }
  Layout part = layout();
  part.sizes[0] = end - begin;
  part.offset = begin * part.strides[0];
  return viewed(part);
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor flat = dense();
  if (!flat.status_.ok()) return flat;
  if (shape.count() != size_) return Tensor(invalid("cannot reshape ", shape_, " to ", shape));
  return over(std::move(shape), dtype_, flat.data_, {}, flat.read_only_, flat.owner_);
}

Tensor Tensor::dense() const { return is_dense() ? *this : clone(); }

Tensor Tensor::clone() const {
  if (!status_.ok()) return *this;
  Tensor copy = uninitialized(shape_, dtype_);
  if (copy.status_.ok()) copy_to(copy.data_, dtype_);
  return copy;
}

Tensor Tensor::to(DType dtype) const {
  if (!status_.ok() || dtype == dtype_) return dense();
  Tensor copy = uninitialized(shape_, dtype);
  if (copy.status_.ok()) copy_to(copy.data_, dtype);
  return copy;
}

void Tensor::copy_to(void* out, DType dtype) const {
  throw_if_error(status_);
  if (size_ == 0) return;
  if (dtype != dtype_) {
    const Tensor flat = dense();
    visit_dtype(dtype_, [&]<class From>(From) {
      visit_dtype(dtype, [&]<class To>(To) {
        convert_all(flat.data<From>().data(), size_, static_cast<To*>(out));
      });
    });
  } else if (is_dense()) {
    std::memcpy(out, data_, byte_size());
  } else {
    visit_width(dtype_, [&]<class T>(T) {
      auto* to = static_cast<std::byte*>(out);
      for_each_offset(layout(), [&](int64_t at) {
        std::memcpy(to, data_ + at * int64_t{sizeof(T)}, sizeof(T));
        to += sizeof(T);
      });
    });
  }
}

void Tensor::require_type(DType dtype, bool for_writing) const {
  throw_if_error(status_);
  if (dtype != dtype_) {
    throw_if_error(invalid("data<", dtype, ">() of a ", dtype_, " tensor; to_vector converts"));
  }
  if (for_writing && read_only_) {
    throw_if_error(invalid("data() of a read-only view; ask for a const element type"));
  }
}

size_t Tensor::dense_size() const {
  if (!is_dense()) throw_if_error(invalid("data() of a strided view; clone() makes it dense"));
  return size_;
}

void Tensor::require_one_element() const {
  throw_if_error(status_);
  if (size_ != 1) throw_if_error(invalid("item() needs one element, not shape ", shape_));
}

}  // namespace lazygrad
