#include "lazygrad/graph/evaluate.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// The first `batch_rank` axes are shared: each place on them has indices of its own.
constexpr AttributeSpec kBatchRank = {"batch_rank", Kind::integer};

Shape gathered_shape(Inference& in) {
  const Shape &x = in.shape(0), &indices = in.shape(1);
  const int64_t batch_rank = in.node.get("batch_rank");
  if (in.dtype(1) != DType::i64) in.fail("indices must be integers, not ", in.dtype(1));
  if (!in.has_axis(in.node.get("axis"), x.rank())) return {};
  const int axis = in.node.axis(), shared = static_cast<int>(batch_rank);
  if (batch_rank < 0 || batch_rank > std::min(axis, indices.rank()))
    in.fail("batch_rank is out of range");
  in.same(x.part(0, shared), indices.part(0, shared));
  return join(join(x.part(0, axis), indices.part(shared, indices.rank())),
              x.part(axis + 1, x.rank()));
}

// Calls f with the offset in x of each gathered element, in order.
template <class F>
absl::Status for_each_gathered(const NodeData& node, const Tensor& indices, F f) {
  const GatherSizes sizes(node);
  const auto values = indices.data<int64_t>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] < -sizes.size || values[i] >= sizes.size) {
      return absl::OutOfRangeError(str("index ", values[i], " at ", position_of(i, indices.shape()),
                                       " is out of range for an axis of size ", sizes.size));
    }
  }
  for (int64_t outer = 0; outer < sizes.outer; ++outer) {
    for (int64_t i = 0; i < sizes.picks; ++i) {
      const int64_t index = values[outer / sizes.outer_per_batch * sizes.picks + i];
      const int64_t first =
          (outer * sizes.size + (index < 0 ? index + sizes.size : index)) * sizes.inner;
      for (int64_t j = 0; j < sizes.inner; ++j) f(first + j);
    }
  }
  return absl::OkStatus();
}

Node batch_by_sharing(const Call& c) {
  return c.again(batched_operands(c),
                 {{"axis", c.get("axis") + 1}, {"batch_rank", c.get("batch_rank") + 1}});
}

Nodes reverse_gather(const Call& c);

constexpr Op kGather = {
    .name = "gather",
    .doc = "gather(x, indices, axis = 0): NumPy's take. An index out of range fails the run.",
    .operands = 2,
    .attributes = {kAxis, kBatchRank},
    .shape = [](Inference& in) -> Types { return {{in.dtype(0), gathered_shape(in)}}; },
    .fallible = true,
    .moves_data = true,
    .kernel =
        [](const NodeData& node, In x, Out y) {
          return visit_widened(y[0], [&]<class T>(T) {
            const auto in = x[0].data<T>();
            T* next = y[0].data<T>().data();
            return for_each_gathered(node, x[1], [&](int64_t at) { *next++ = in[at]; });
          });
        },
    .reverse = reverse_gather,
    .batch =
        [](const Call& c) {
          if (c.batched[0] || c.get("batch_rank") != 0) return batch_by_sharing(c);
          return move_axis(c.again(c.x), c.axis(), 0);  // One table serves the whole batch.
        },
};

constexpr Op kIndexAdd = {
    .name = "index_add",
    .doc = "index_add(x, indices, updates, axis = 0): x plus updates, where gather would read.",
    .operands = 3,
    .attributes = {kAxis, kBatchRank},
    .shape = [](Inference& in) -> Types {
      if (in.dtype(0) != in.dtype(2))
        in.fail("dtypes ", in.dtype(0), " and ", in.dtype(2), " do not mix; cast one of them");
      if (in.dtype(0) == DType::boolean) in.fail("needs numbers, not bool; cast first");
      in.same(gathered_shape(in), in.shape(2));
      return {type_of(in.node.operands[0])};
    },
    .fallible = true,
    .kernel =
        [](const NodeData& node, In x, Out y) {
          x[0].copy_to(y[0].bytes(), y[0].dtype());
          return visit_widened(y[0], [&]<class T>(T) {
            const auto out = y[0].data<T>();
            const T* next = x[2].data<T>().data();
            return for_each_gathered(node, x[1], [&](int64_t at) { out[at] += *next++; });
          });
        },
    .reverse = [](const Call& c) -> Nodes {
      return {c.g[0], Node(), make_node(kGather, {c.g[0], c.x[1]}, c.node.attributes)};
    },
    .batch = batch_by_sharing,
};

Nodes reverse_gather(const Call& c) {
  return {make_node(kIndexAdd, {zeros_like(c.x[0]), c.x[1], c.g[0]}, c.node.attributes)};
}

constexpr Op never_failing(Op op) {
  op.fallible = false;
  return op;
}
constexpr Op kGatherInRange = never_failing(kGather), kIndexAddInRange = never_failing(kIndexAdd);

// Applies gather or index_add with the axes before `axis` shared, and the rest as one.
Nodes along_axis(const Call& c, const Op& op) {
  const int rank = c.x[0].rank(), axis = c.axis();
  if (auto fault = axes_fault({c.get("axis")}, rank); !fault.empty()) return c.fail(fault);
  if (c.x[1].rank() != rank) return c.fail("the indices need the rank of x");
  if (c.x[1].dtype() != DType::i64) return c.fail("indices must be integers, not ", c.x[1].dtype());
  Shape shape = c.x[0].shape();
  for (int i = 0; i < rank && &op == &kGather; ++i) {
    if (i != axis && shape[i] == 1) shape = shape.with(i, c.x[1].shape()[i]);
  }
  const Shape picked = shape.with(axis, c.x[1].shape()[axis]), inner = shape.part(axis + 1, rank);
  Nodes x = c.x;
  if (!inner.is_known()) {  // It may have a batch that ranks share, which must stay an axis.
    for (Node& operand : x)
      operand = move_axis(broadcast_to(operand, &operand == x.data() ? shape : picked), axis, -1);
    return {move_axis(make_node(op, to_operands(x, {}), {int64_t{rank - 1}, int64_t{rank - 1}}), -1,
                      axis)};
  }
  if (inner.count() != 1) {  // A negative index still counts from the end.
    const Dim size = shape[axis];
    x[1] = check(x[1], logical_and(x[1] >= 0 - size, x[1] < size),
                 str(c.node.op->name, ": an index is out of range for an axis of size ", size));
    x[1] = x[1] * inner.count() + reshape(arange(c.graph, inner.count()), inner);
  }
  Operands operands;
  for (const Node& operand : x)
    operands.emplace_back(flatten(broadcast_to(operand, operands.empty() ? shape : picked), axis));
  return {reshape(make_node(op, operands, {int64_t{axis}, int64_t{axis}}),
                  &op == &kGather ? picked : shape)};
}

constexpr Op kTakeAlongAxis = {
    .name = "take_along_axis",
    .doc = "take_along_axis(x, indices, axis): Picks along one axis for each place on the others.",
    .operands = 2,
    .attributes = {kAxis},
    .moves_data = true,
    .expand = [](const Call& c) { return along_axis(c, kGather); },
};

constexpr Op kScatterAdd = {
    .name = "scatter_add",
    .doc =
        "scatter_add(x, indices, updates, axis = 0): x plus updates, where take_along_axis "
        "would read.",
    .operands = 3,
    .attributes = {kAxis},
    .expand = [](const Call& c) { return along_axis(c, kIndexAdd); },
};

Node as_indices(const Operand& indices, const Operand& x) {
  const Node node = indices.as(x.graph(), DType::i64);
  return is_integer(node.dtype()) ? cast({node, indices.source()}, DType::i64) : node;
}

}  // namespace

OpList indexing_ops() { return {&kGather, &kIndexAdd, &kTakeAlongAxis, &kScatterAdd}; }

GatherSizes::GatherSizes(const NodeData& node) : Around(node.operands[0].shape(), node.axis()) {
  const Shape& indices = node.operands[1].shape();
  const auto batch_rank = static_cast<int>(node.get("batch_rank"));
  picks = indices.part(batch_rank, indices.rank()).count().size();
  outer_per_batch = node.operands[0].shape().part(batch_rank, node.axis()).count().size();
}

Node check_indices(const Operand& indices, const Dim& size, std::string_view what) {
  if (indices.node() != nullptr && indices.node()->ok() && !is_integer(indices.dtype())) {
    return Node(invalid("needs integers as indices, not ", indices.dtype(), "; cast first"));
  }
  const Node wide = cast(indices, DType::i64);
  return check({wide, indices.source()}, logical_and(wide >= 0, wide < size),
               str(what, " is not from 0 to ", size - 1));
}

Node resolved_indices(const NodeData& lookup, const Node& indices) {
  const Graph graph = indices.graph();
  const int64_t first_id = next_node_id(graph);
  Node resolved = gather(arange(graph, lookup.operands[0].shape()[lookup.axis()]), indices);
  attribute_to(lookup, {resolved}, first_id, lookup.is_backward);
  return resolved;
}

bool is_row_lookup(const NodeData& node) { return node.op == &kGatherInRange; }
bool is_row_sum(const NodeData& node) { return node.op == &kIndexAddInRange; }

Node look_up_rows(const Node& table, const Node& indices) {
  return make_node(kGatherInRange, {table, indices}, {int64_t{0}, int64_t{0}});
}

Node sum_into_rows(const Node& x, const Node& indices, int64_t rows) {
  const Node empty =
      broadcast_to(number_like(x, 0), join({rows}, x.shape().part(indices.rank(), x.rank())));
  return make_node(kIndexAddInRange, {empty, indices, x}, {int64_t{0}, int64_t{0}});
}

Node gather(const Operand& x, const Operand& indices, int axis) {
  return make_node(kGather, {x, as_indices(indices, x)}, {wrap_axis(axis, x.rank()), int64_t{0}});
}
Node index_add(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  return make_node(kIndexAdd, {x, as_indices(indices, x), updates},
                   {wrap_axis(axis, x.rank()), int64_t{0}});
}
Node take_along_axis(const Operand& x, const Operand& indices, int axis) {
  return make_node(kTakeAlongAxis, {x, as_indices(indices, x)}, {wrap_axis(axis, x.rank())});
}
Node scatter_add(const Operand& x, const Operand& indices, const Operand& updates, int axis) {
  return make_node(kScatterAdd, {x, as_indices(indices, x), updates}, {wrap_axis(axis, x.rank())});
}

}  // namespace lazygrad
