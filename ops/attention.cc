#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Types softmax_type(Inference& in) {
  in.is_float(0);
  in.has_axis(in.node.get("axis"), in.shape(0).rank());
  return {type_of(in.node.operands[0])};
}

Node sum_along(const Call& c, const Node& x) { return reduce_sum(x, c.axis(), kKeepDims); }

Node peak_of(const Call& c, const Node& x) {
  if (x.shape()[c.axis()] == 0) return number_like(x, 0);
  return stop_gradient(reduce_max(x, c.axis(), kKeepDims));
}

Nodes reverse_softmax(const Call& c) { return {(c.g[0] - sum_along(c, c.g[0] * c.y[0])) * c.y[0]}; }

constexpr Op kSoftmax = {
    .name = "softmax",
    .doc = "softmax(x, axis = -1): exp(x), scaled to add up to 1.",
    .attributes = {kAxis},
    .shape = softmax_type,
    .expand = [](const Call& c) -> Nodes {
      const Node weights = exp(c.x[0] - peak_of(c, c.x[0]));
      return {weights * (1 / sum_along(c, weights))};
    },
    .reverse = reverse_softmax,
};

constexpr Op kLogSoftmax = {
    .name = "log_softmax",
    .doc = "log_softmax(x, axis = -1): log(softmax(x)), without overflow or underflow.",
    .attributes = {kAxis},
    .shape = softmax_type,
    .expand = [](const Call& c) -> Nodes {
      const Node shifted = c.x[0] - peak_of(c, c.x[0]);
      return {shifted - log(sum_along(c, exp(shifted)))};
    },
    .reverse = [](const Call& c) -> Nodes {
      // Softmax shares its exponentials with the expansion above.
      return {c.g[0] - softmax(c.x[0], c.axis()) * sum_along(c, c.g[0])};
    },
};

constexpr Op kMaskedSoftmax = {
    .name = "masked_softmax",
    .doc =
        "masked_softmax(x, mask, axis = -1): Softmax over the elements where mask is true. A "
        "row with none gives zeros.",
    .operands = 2,
    .attributes = {kAxis},
    .shape =
        [](Inference& in) {
          if (in.dtype(1) != DType::boolean)
            return in.fail("the mask is ", in.dtype(1), ", not bool");
          in.same(in.shape(0), in.broadcast(in.shape(0), in.shape(1)));
          return softmax_type(in);
        },
    .expand = [](const Call& c) -> Nodes {
      const Node x = where(c.x[1], c.x[0], -kInfinity), peak = peak_of(c, x);
      const Node weights = exp(x - where(equal(peak, -kInfinity), 0, peak)),
                 total = sum_along(c, weights);
      return {reshape(weights * (1 / where(equal(total, 0), 1, total)), c.x[0].shape())};
    },
    .reverse = reverse_softmax,
};

constexpr Op kAttention = {
    .name = "attention",
    .doc =
        "attention(q, k, v, {.causal, .mask}): Scaled dot-product attention on [..., length, "
        "width]. The mask is true where a query may look, or floats to add to the scores.",
    .operands = kAnyCount,  // q, k, v, and perhaps the mask.
    .attributes = {{{"causal", Kind::integer}}},
    .expand = [](const Call& c) -> Nodes {
      if (c.x.size() < 3 || std::min({c.x[0].rank(), c.x[1].rank(), c.x[2].rank()}) < 2) {
        return c.fail("needs q, k and v as [..., length, width]");
      }
      const Node& q = c.x[0];
      Node scores = matmul(q * rsqrt(number_like(q, q.shape()[-1])), swap_axes(c.x[1], -1, -2));
      if (!scores.ok()) return {scores};
      Node allowed = Operand(true).as(c.graph, DType::boolean);
      if (c.get("causal") != 0) allowed = count_along(scores, -1) <= count_along(scores, -2);
      if (c.x.size() > 3 && c.x[3].dtype() == DType::boolean) {
        allowed = logical_and(allowed, c.x[3]);
      } else if (c.x.size() > 3) {
        scores = scores + c.x[3];
      }
      return {matmul(masked_softmax(scores, allowed), c.x[2])};
    },
};

}  // namespace

OpList attention_ops() { return {&kSoftmax, &kLogSoftmax, &kMaskedSoftmax, &kAttention}; }

Node softmax(const Operand& x, int axis) {
  return make_node(kSoftmax, {x}, {wrap_axis(axis, x.rank())});
}
Node log_softmax(const Operand& x, int axis) {
  return make_node(kLogSoftmax, {x}, {wrap_axis(axis, x.rank())});
}
Node masked_softmax(const Operand& x, const Operand& mask, int axis) {
  return make_node(kMaskedSoftmax, {x, mask}, {wrap_axis(axis, x.rank())});
}
Node attention(const Operand& q, const Operand& k, const Operand& v,
               const AttentionOptions& options) {
  Operands operands = {q, k, v};
  if (options.mask) operands.emplace_back(*options.mask);
  // It would run, and be wrong, whenever the batch happened to be as large as the length.
  if (options.mask && options.mask->rank() == 2 && q.rank() > 2 && !q.shape()[0].is_known() &&
      options.mask->shape()[0] == q.shape()[0] && q.shape()[-2] != q.shape()[0])
    return refuse("attention", operands,
                  "the mask's first axis is the batch, and lines up with the queries; unsqueeze it "
                  "to the rank of q");
  return make_node(kAttention, operands, {int64_t{options.causal}});
}

}  // namespace lazygrad
