#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<Matrix> matrix_at(const Tensor& stack, int64_t index) {
  const auto end = stack.shape().dims().end();
  const int64_t rows = end[-2].size(), columns = end[-1].size();
  return {reinterpret_cast<double*>(stack.bytes()) + index * rows * columns, rows, columns};
}

Shape stack_shape(const Shape& shape) { return shape.part(0, shape.rank() - 2); }
int64_t matrices_in(const Tensor& stack) {
  return stack.size() == 0 ? 0 : stack_shape(stack.shape()).count().size();
}
Node transposed(const Node& x) { return swap_axes(x, -1, -2); }

bool is_square(Inference& in) {
  if (in.shape(0).rank() < 2) in.fail("needs a matrix");
  return in.is_float(0) &&
         in.same(in.shape(0)[-2], in.shape(0)[-1], "the matrix is not square: sizes");
}

constexpr Op kCholesky = {
    .name = "cholesky",
    .doc = "cholesky(a): The lower factor of a symmetric positive definite matrix.",
    .shape =
        [](Inference& in) { return is_square(in) ? Types{type_of(in.node.operands[0])} : Types{}; },
    .fallible = true,
    .kernel =
        [](const NodeData&, In x, Out y) {
          Eigen::LLT<Matrix> factored;
          for (int64_t i = 0, count = matrices_in(x[0]); i < count; ++i) {
            factored.compute(matrix_at(x[0], i));
            if (factored.info() != Eigen::Success)
              return invalid("matrix ", i, " is not positive definite");
            matrix_at(y[0], i) = factored.matrixL();
          }
          return absl::OkStatus();
        },
    // Murray, "Differentiation of the Cholesky decomposition" (2016), made symmetric.
    .reverse = [](const Call& c) -> Nodes {
      const Node upper = transposed(c.y[0]), product = matmul(upper, tril(c.g[0]));
      const Node halved = (tril(product) + transposed(tril(product, -1))) * 0.5;
      return {solve(upper, transposed(solve(upper, halved)))};
    },
    .batch = batch_all_operands,
};

constexpr Op kSolve = {
    .name = "solve",
    .doc = "solve(a, b): x such that matmul(a, x) is b. Also inverse(a).",
    .operands = 2,
    .shape = [](Inference& in) -> Types {
      if (is_square(in) && in.same_dtypes()) {
        in.same(in.shape(0).with(-1, in.shape(1)[-1]), in.shape(1));
      }
      return {type_of(in.node.operands[1])};
    },
    .fallible = true,
    .kernel =
        [](const NodeData&, In x, Out y) {
          Eigen::PartialPivLU<Matrix> factored;
          for (int64_t i = 0, count = matrices_in(y[0]); i < count; ++i) {
            factored.compute(matrix_at(x[0], i));
            if ((factored.matrixLU().diagonal().array() == 0).any())
              return invalid("matrix ", i, " is singular");
            matrix_at(y[0], i) = factored.solve(matrix_at(x[1], i));
          }
          return absl::OkStatus();
        },
    .reverse = [](const Call& c) -> Nodes {
      const Node of_b = solve(transposed(c.x[0]), c.g[0]);
      return {-matmul(of_b, transposed(c.y[0])), of_b};
    },
    .batch = batch_all_operands,
};

constexpr Op kLogDeterminant = {
    .name = "log_determinant",
    .doc = "log_determinant(a): The logarithm of the determinant's absolute value.",
    .shape =
        [](Inference& in) {
          return is_square(in) ? Types{{in.dtype(0), stack_shape(in.shape(0))}} : Types{};
        },
    .kernel =
        [](const NodeData&, In x, Out y) {
          const auto out = y[0].data<double>();
          Eigen::PartialPivLU<Matrix> factored;
          for (int64_t i = 0, count = matrices_in(x[0]); i < count; ++i) {
            factored.compute(matrix_at(x[0], i));
            for (const double pivot : factored.matrixLU().diagonal())
              out[i] += std::log(std::abs(pivot));
          }
          return absl::OkStatus();
        },
    .reverse = [](const Call& c) -> Nodes {
      return {unsqueeze(c.g[0], {-1, -2}) * inverse(transposed(c.x[0]))};
    },
    .batch = batch_all_operands,
};

}  // namespace

OpList linalg_ops() { return {&kCholesky, &kSolve, &kLogDeterminant}; }

Node cholesky(const Operand& a) { return make_node(kCholesky, {a}); }

Node solve(const Operand& a, const Operand& b) {
  if (b.rank() == 1) return squeeze(solve(a, unsqueeze(b, 1)), -1);
  if (a.rank() < 2 || b.rank() < 2)
    return refuse("solve", {a, b}, "needs a matrix, and a matrix or a vector");
  NodeData unused;
  const Shape stack = Inference(unused).broadcast(stack_shape(a.shape()), stack_shape(b.shape()));
  const auto spread = [&](const Operand& x) {
    return Operand(broadcast_to(x, join(stack, x.shape().part(x.rank() - 2, x.rank()))),
                   x.source());
  };
  return make_node(kSolve, {spread(a), spread(b)});
}

Node inverse(const Operand& a) { return solve(a, cast(eye(a.graph(), a.shape()[-1]), a.dtype())); }

Node log_determinant(const Operand& a) { return make_node(kLogDeterminant, {a}); }

}  // namespace lazygrad
