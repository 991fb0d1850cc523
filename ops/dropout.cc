#include "lazygrad/ops/dropout_bits.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr char kBadProbability[] = "p must be from 0 to 1";

Node checked_probability(const Call& c) {
  const Node& p = c.x[1];
  if (p.rank() != 0 || !is_float(p.dtype())) return c.fail("p must be a float scalar")[0];
  if (const auto known = scalar_constant(p.value()); known && !(*known >= 0 && *known <= 1)) {
    return c.fail(kBadProbability, ", not ", *known)[0];
  }
  return check(p, logical_and(p >= 0, p <= 1), str(c.node.op->name, ": ", kBadProbability));
}

// What kept elements are multiplied by. At p = 1 none is kept.
Node keep_scale(const Node& p, DType dtype) { return cast(1 / where(p < 1, 1 - p, 1), dtype); }

constexpr Op kDropout = {
    .name = "dropout",
    .doc =
        "dropout(x, p): Zeroes each element with probability p and scales the rest by "
        "1 / (1 - p). The identity in inference.",
    .operands = 4,  // x, p, the mode and the run count.
    .attributes = {kSeed, kStream},
    .expand = [](const Call& c) -> Nodes {
      const Node &x = c.x[0], p = checked_probability(c);
      if (!is_float(x.dtype())) return c.fail("needs floats, not ", x.dtype());
      if (scalar_constant(c.x[1].value()) == 0.0) return {x};
      const Node is_dropped = random_unit(c, DType::f32, x.shape()) < cast(p, DType::f32);
      return {x * where(c.x[2], where(is_dropped, 0, keep_scale(p, x.dtype())), 1)};
    },
};

constexpr Op kDropoutBits = {
    .name = "dropout_bits",
    .doc = "(internal): Which elements DropOutV3 keeps.",
    .operands = 3,
    .attributes = {{{"count", Kind::dim}, {"element_bytes", Kind::integer}}},
    .shape = [](Inference& in) -> Types {
      const Types operands = {{DType::f64, {}}, {DType::i64, {}}, {DType::i64, {}}};
      for (int i = 0; i < 3; ++i) {
        if (type_of(in.node.operands[i]) != operands[i])
          in.fail("seed and offset must be integer scalars");
      }
      return {{DType::boolean, {in.node.get<Dim>("count")}}};
    },
    .kernel =
        [](const NodeData& node, In x, Out y) {
          y[0] = Tensor::uninitialized(node.shape(), DType::boolean);
          LG_RETURN_IF_ERROR(y[0].status());
          const DropoutBits bits{x[0].item<double>(), x[1].item<uint64_t>(), x[2].item<uint64_t>(),
                                 y[0].size(), node.get("element_bytes")};
          bits.fill(0, bits.count, y[0].data<bool>().data());
          return absl::OkStatus();
        },
};

Node packed(const Node& bits) {
  const Dim count = bits.shape()[0], bytes = (count + 127) / 128 * 16;
  const Node padded = unslice(cast(bits, DType::u8), {0}, {1}, {bytes * 8});
  const Node places =
      bits.graph().constant(Tensor::of<uint8_t>({8}, {1, 2, 4, 8, 16, 32, 64, 128}));
  return cast(reduce_sum(reshape(padded, {bytes, 8}) * places, 1), DType::u8);
}

constexpr Op kDropoutWithMask = {
    .name = "dropout_with_mask",
    .doc =
        "dropout_with_mask(x, p, seed, offset): Ascend's DropOutV3 in any mode, giving y and "
        "the packed bit mask.",
    .operands = 4,
    .moves_data = true,  // The bits depend on the dtype, so this widens half types itself.
    .expand = [](const Call& c) -> Nodes {
      const Node &x = c.x[0], p = checked_probability(c);
      if (!is_float(x.dtype())) return c.fail("needs floats, not ", x.dtype());
      if (!is_integer(c.x[2].dtype()) || !is_integer(c.x[3].dtype())) {
        return c.fail("seed and offset must be integer scalars");
      }
      const Node offset = cast(c.x[3], DType::i64);
      const Node bits =
          make_node(kDropoutBits,
                    {cast(p, DType::f64), cast(c.x[2], DType::i64),
                     check(offset, logical_and(offset >= 0, equal(offset % 4, 0)),
                           "dropout_with_mask: offset must be a non-negative multiple of 4")},
                    {x.shape().count(), size_of(x.dtype())});
      const DType wide = at_least_f32(x.dtype());
      const Node scale = where(reshape(bits, x.shape()), keep_scale(p, wide), 0);
      return {cast(cast(x, wide) * scale, x.dtype()), packed(bits)};
    },
};

}  // namespace

OpList dropout_ops() { return {&kDropout, &kDropoutWithMask, &kDropoutBits}; }

Node dropout(const Operand& x, const Operand& p) {
  const Graph graph = x.graph();
  return make_node(kDropout, {x, p.as(graph, DType::f64), mode_node(graph), run_count_node(graph)},
                   with_new_stream(graph, {}));
}

Dropped dropout_with_mask(const Operand& x, const Operand& p, const Operand& seed,
                          const Operand& offset) {
  const Graph graph = x.graph();
  const Nodes results = make_nodes(
      kDropoutWithMask,
      {x, p.as(graph, DType::f64), seed.as(graph, DType::i64), offset.as(graph, DType::i64)});
  return {results.front(), results.back()};
}

}  // namespace lazygrad
