#include "lazygrad/ops/matrix_kernels.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Shape stack_shape(const Shape& shape) { return shape.part(0, shape.rank() - 2); }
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
    .kernel = cholesky_kernel,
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
    .kernel = solve_kernel,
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
    .kernel = log_determinant_kernel,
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
