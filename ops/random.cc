#include <numbers>

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/philox.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kDType = {"dtype", Kind::dtype};

constexpr Op kRandomUnit = {
    .name = "random_unit",
    .doc = "(internal): Uniform draws in [0, 1), from Philox4x32-10.",
    .attributes = {kSeed, kStream, kDType, kShape},
    .shape = [](Inference& in) -> Types {
      const DType dtype = in.node.get<DType>("dtype");
      const Shape& shape = in.node.get<Shape>("shape");
      if (dtype < DType::f32 || in.dtype(0) != DType::i64)
        return in.fail("draws f32 or f64, by i64");
      if (shape.count().size() > kMaxDraws) return in.fail("draws at most 2^33 values");
      return {{dtype, join(in.shape(0), shape)}};
    },
    .kernel =
        [](const NodeData& node, In x, Out y) {
          const int64_t count = node.get<Shape>("shape").count().size();
          const int64_t per_block = node.dtype() == DType::f32 ? 4 : 2;
          double* next = y[0].data<double>().data();
          for (const uint64_t run : x[0].data<int64_t>()) {
            const RandomStream stream{static_cast<uint64_t>(node.get("seed")),
                                      static_cast<uint32_t>(node.get("stream")), run};
            PhiloxBlock words{};
            for (int64_t i = 0; i < count; ++i) {
              const int64_t lane = i % per_block;
              if (lane == 0) words = stream.block(i / per_block);
              *next++ = per_block == 4 ? unit_float(words[lane])
                                       : unit_double(words[2 * lane], words[2 * lane + 1]);
            }
          }
          return absl::OkStatus();
        },
    .batch = batch_all_operands,
};

DType drawn_as(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }

constexpr Op kRandomUniform = {
    .name = "random_uniform",
    .doc = "random_uniform(graph, shape, low = 0, high = 1): Uniform draws between those bounds.",
    .attributes = {kSeed, kStream, kDType, kShape, {"low", Kind::real}, {"high", Kind::real}},
    .expand = [](const Call& c) -> Nodes {
      const DType dtype = c.get<DType>("dtype");
      const double low = c.get<double>("low"), high = c.get<double>("high");
      if (!(low <= high)) return c.fail("low, ", low, ", is not at most high, ", high);
      Node unit = random_unit(c, drawn_as(dtype), c.get<Shape>("shape"));
      if (is_half(dtype)) {  // Rounding to nearest would reach 1.
        const int levels = dtype == DType::f16 ? 2048 : 256;
        unit = floor(unit * levels) / levels;
      }
      return {cast(unit * (high - low) + low, dtype)};
    },
};

constexpr Op kRandomNormal = {
    .name = "random_normal",
    .doc = "random_normal(graph, shape, mean = 0, stddev = 1): Normal draws.",
    .attributes = {kSeed, kStream, kDType, kShape, {"mean", Kind::real}, {"stddev", Kind::real}},
    .expand = [](const Call& c) -> Nodes {
      const DType dtype = c.get<DType>("dtype");
      const Shape& shape = c.get<Shape>("shape");
      if (!(c.get<double>("stddev") >= 0)) return c.fail("stddev must not be negative");
      const Nodes unit = split(random_unit(c, drawn_as(dtype), join({2}, shape)), 2, 0);
      const Node normal = sqrt(log(1 - unit[0]) * -2) * cos(unit[1] * (2 * std::numbers::pi));
      return {
          cast(reshape(normal * c.get<double>("stddev") + c.get<double>("mean"), shape), dtype)};
    },
};

constexpr Op kRandomIntegers = {
    .name = "random_integers",
    .doc = "random_integers(graph, shape, low, high): Uniform i64 draws from low to high - 1.",
    .attributes = {kSeed, kStream, kShape, {"low", Kind::integer}, {"high", Kind::integer}},
    .expand = [](const Call& c) -> Nodes {
      const int64_t low = c.get("low"), range = c.get("high") - low;
      if (c.get("high") <= low || range <= 0 || range > int64_t{1} << 53) {
        return c.fail("high - low must be from 1 to 2^53");
      }
      const Node scaled = random_unit(c, DType::f64, c.get<Shape>("shape")) * range;
      return {minimum(cast(scaled, DType::i64), range - 1) + low};
    },
};

constexpr Op kRandomBernoulli = {
    .name = "random_bernoulli",
    .doc =
        "random_bernoulli(p): 1 with probability p and otherwise 0, in the shape and dtype of p.",
    .operands = 2,
    .attributes = {kSeed, kStream},
    .expand = [](const Call& c) -> Nodes {
      const Node p = check(c.x[0], logical_and(c.x[0] >= 0, c.x[0] <= 1),
                           "random_bernoulli: p must be from 0 to 1");
      return {cast(random_unit(c, drawn_as(p.dtype()), p.shape()) < p, p.dtype())};
    },
};

constexpr Op kRandomCategorical = {
    .name = "random_categorical",
    .doc = "random_categorical(logits): An index along the last axis, drawn from softmax(logits).",
    .operands = 2,
    .attributes = {kSeed, kStream},
    .expand = [](const Call& c) -> Nodes {
      const Node logits =
          check(c.x[0], equal(c.x[0], c.x[0]), "random_categorical: a logit is NaN");
      const Node unit = random_unit(c, drawn_as(logits.dtype()), logits.shape());
      return {argmax(logits - log(-log(maximum(unit, 1e-30))))};  // Gumbel noise.
    },
};

Node draw(const Op& op, const Graph& graph, const Attributes& attributes, Source source) {
  return make_nodes(graph, op, {run_count_node(graph)}, with_new_stream(graph, attributes), {},
                    source)[0];
}

Node draw(const Op& op, const Operand& x) {
  const Graph graph = x.graph();
  if (x.node() == nullptr) return refuse(op.name, {x}, "needs a node");
  return make_node(op, {x, run_count_node(graph)}, with_new_stream(graph, {}));
}

}  // namespace

OpList random_ops() {
  return {&kRandomUniform,   &kRandomNormal,      &kRandomIntegers,
          &kRandomBernoulli, &kRandomCategorical, &kRandomUnit};
}

Attributes with_new_stream(const Graph& graph, const Attributes& rest) {
  return joined<Attribute>({static_cast<int64_t>(graph.seed()), graph.state().take_stream()}, rest);
}

Node random_unit(const Call& c, DType dtype, Shape shape) {
  return make_node(kRandomUnit, {c.x.back()},
                   {c.get("seed"), c.get("stream"), dtype, std::move(shape)});
}

bool has_new_draws(const Nodes& roots, int64_t first_id) {
  if (!first_error(roots).ok()) return false;
  const std::vector<NodePtr> nodes = topological_order(to_values(roots), first_id);
  return std::any_of(nodes.begin(), nodes.end(),
                     [](const NodePtr& n) { return n->op == &kRunCount; });
}

Node run_count_for_index(const Node& run_count, const Node& index) {
  // 2^64 over the golden ratio: no small multiple of it is near 0, so small pairs never collide.
  constexpr auto kSpread = static_cast<int64_t>(0x9E3779B97F4A7C15);
  return run_count * kSpread + index;
}

Nodes draw_per_index(const Graph& graph, const Nodes& roots, int64_t first_id, const Node& index) {
  const Node run = run_count_for_index(run_count_node(graph), index);
  return rewrite(graph, to_values(roots),
                 [&](const NodePtr& node, const Nodes&) {
                   return node->op == &kRunCount ? Nodes{run} : Nodes{};
                 },
                 {.first_id = first_id});
}

Node random_uniform(const Graph& graph, Shape shape, double low, double high, Source source) {
  return draw(kRandomUniform, graph, {graph.default_dtype(), std::move(shape), low, high}, source);
}
Node random_normal(const Graph& graph, Shape shape, double mean, double stddev, Source source) {
  return draw(kRandomNormal, graph, {graph.default_dtype(), std::move(shape), mean, stddev},
              source);
}
Node random_integers(const Graph& graph, Shape shape, int64_t low, int64_t high, Source source) {
  return draw(kRandomIntegers, graph, {std::move(shape), low, high}, source);
}
Node random_bernoulli(const Operand& p) { return draw(kRandomBernoulli, p); }
Node random_categorical(const Operand& logits) { return draw(kRandomCategorical, logits); }

}  // namespace lazygrad
