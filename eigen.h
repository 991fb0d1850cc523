// Between tensors and Eigen's matrices, without copies, in either storage order.
#pragma once

#include <Eigen/Core>

#include "absl/status/statusor.h"
#include "lazygrad/graph/tensor.h"

namespace lazygrad {

// Borrows a matrix, a map or a block; read-only if that is const. A vector type gives rank 1.
template <class Matrix>
Tensor from_eigen(Matrix&& matrix) {
  using Plain = std::remove_cvref_t<Matrix>;
  static_assert(std::is_lvalue_reference_v<Matrix> ||
                    !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
                "the tensor would outlive the matrix");
  if constexpr (Plain::IsVectorAtCompileTime) {
    return Tensor::view({matrix.size()}, matrix.data(), {matrix.innerStride()});
  } else {
    return Tensor::view({matrix.rows(), matrix.cols()}, matrix.data(),
                        {matrix.rowStride(), matrix.colStride()});
  }
}

template <class T>
using EigenView = Eigen::Map<
    std::conditional_t<std::is_const_v<T>, const Eigen::Matrix<std::remove_const_t<T>, -1, -1>,
                       Eigen::Matrix<T, -1, -1>>,
    Eigen::Unaligned, Eigen::Stride<-1, -1>>;

// A tensor of rank 2 as a matrix, or one of lower rank as a column. T is its element type, and may
// be const. Like Tensor::data, this throws if it is the wrong one.
template <class T>
EigenView<T> as_eigen(Tensor& tensor) {
  const int rank = tensor.shape().rank();
  if (rank > 2)
    throw absl::BadStatusOrAccess(absl::InvalidArgumentError("as_eigen needs at most two axes"));
  const Ints strides = tensor.strides();
  const int64_t rows = rank > 0 ? tensor.shape()[0].size() : 1,
                columns = rank > 1 ? tensor.shape()[1].size() : 1;
  return {tensor.first<T>(), rows, columns, {rank > 1 ? strides[1] : 0, rank > 0 ? strides[0] : 1}};
}

template <class T>
EigenView<const T> as_eigen(const Tensor& tensor) {
  return as_eigen<const T>(const_cast<Tensor&>(tensor));
}

template <class T>
void as_eigen(const Tensor&&) = delete;  // It would dangle.

}  // namespace lazygrad
