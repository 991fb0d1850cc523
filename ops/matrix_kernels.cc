#include "lazygrad/ops/matrix_kernels.h"

#include <Eigen/Cholesky>
#include <Eigen/LU>

namespace lazygrad {
namespace {

template <int rows, int columns = rows>
using Matrix = Eigen::Matrix<double, rows, columns, Eigen::RowMajor>;

template <int rows, int columns = rows>
Eigen::Map<Matrix<rows, columns>> matrix_at(const Tensor& stack, int64_t index) {
  const auto end = stack.shape().dims().end();
  const int64_t height = end[-2].size(), width = end[-1].size();
  return {reinterpret_cast<double*>(stack.bytes()) + index * height * width, height, width};
}

// Calls f with the side of these matrices as a constant if it is small: Eigen then unrolls its
// loops.
template <class F>
absl::Status visit_side(const Tensor& stack, F f) {
  switch (stack.shape()[-1].size()) {
    case 2:
      return f(std::integral_constant<int, 2>());
    case 3:
      return f(std::integral_constant<int, 3>());
    case 4:
      return f(std::integral_constant<int, 4>());
    default:
      return f(std::integral_constant<int, Eigen::Dynamic>());
  }
}

int64_t matrices_in(const Tensor& stack) {
  return stack.size() == 0 ? 0 : stack.shape().part(0, stack.shape().rank() - 2).count().size();
}

}  // namespace

absl::Status cholesky_kernel(const NodeData& /*node*/, std::span<const Tensor> x,
                             std::span<Tensor> y) {
  return visit_side(x[0], [&](auto side) {
    Eigen::LLT<Matrix<side>> factored;
    for (int64_t i = 0, count = matrices_in(x[0]); i < count; ++i) {
      factored.compute(matrix_at<side>(x[0], i));
      if (factored.info() != Eigen::Success)
        return invalid("matrix ", i, " is not positive definite");
      matrix_at<side>(y[0], i) = factored.matrixL();
    }
    return absl::OkStatus();
  });
}

absl::Status solve_kernel(const NodeData& /*node*/, std::span<const Tensor> x,
                          std::span<Tensor> y) {
  return visit_side(x[0], [&](auto side) {
    Eigen::PartialPivLU<Matrix<side>> factored;
    for (int64_t i = 0, count = matrices_in(y[0]); i < count; ++i) {
      factored.compute(matrix_at<side>(x[0], i));
      if ((factored.matrixLU().diagonal().array() == 0).any())
        return invalid("matrix ", i, " is singular");
      const auto b = matrix_at<side, Eigen::Dynamic>(x[1], i);
      auto solution = matrix_at<side, Eigen::Dynamic>(y[0], i);
      if constexpr (side == Eigen::Dynamic) {
        solution = factored.solve(b);
      } else {
        for (int64_t j = 0; j < b.cols(); ++j) solution.col(j) = factored.solve(b.col(j));
      }
    }
    return absl::OkStatus();
  });
}

absl::Status log_determinant_kernel(const NodeData& /*node*/, std::span<const Tensor> x,
                                    std::span<Tensor> y) {
  const auto out = y[0].data<double>();
  return visit_side(x[0], [&](auto side) {
    Eigen::PartialPivLU<Matrix<side>> factored;
    for (int64_t i = 0, count = matrices_in(x[0]); i < count; ++i) {
      factored.compute(matrix_at<side>(x[0], i));
      for (const double pivot : factored.matrixLU().diagonal()) out[i] += std::log(std::abs(pivot));
    }
    return absl::OkStatus();
  });
}

}  // namespace lazygrad
