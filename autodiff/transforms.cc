#include "lazygrad/autodiff/transforms.h"

#include "lazygrad/autodiff/curves.h"
#include "lazygrad/autodiff/reverse.h"
#include "lazygrad/autodiff/vectorize.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

std::string name_in_message(const Node& x) {
  return x.name().empty() ? describe(*x.value().node) : str("'", x.name(), "'");
}

// A body holds its constants itself, so no cotangent comes out of it for them.
bool is_held_by_a_body(const Node& x, const Nodes& ys) {
  if (x.value().node->op != &kConstant) return false;
  Values results;
  for (const NodePtr& node : topological_order(to_values(ys))) {
    for (const Region& region : node->is("custom_gradient") ? Regions() : node->regions)
      results = joined(std::move(results), region.results);
  }
  return std::ranges::count(topological_order_with_regions(results), x.value().node) > 0;
}

// Whether ys can be differentiated by xs, with one seed in the type of each of `seeded`.
absl::Status check_request(std::string_view transform, const Nodes& ys, const Nodes& xs,
                           const Nodes& seeded, const Nodes& seeds, Source source) {
  const Nodes all = joined(joined(ys, xs), seeds);
  LG_RETURN_IF_ERROR(first_error(all));
  const auto refused = [&](const auto&... parts) {
    return refuse(transform, {{0, source}}, str(parts...)).status();
  };
  for (const Node& node : all) {
    if (node.graph() != all[0].graph()) return refused("the nodes belong to different graphs");
    if (!is_float(node.dtype()))
      return refused(name_in_message(node), " is ", node.dtype(), ", not a float");
  }
  for (const Node& x : xs) {
    if (is_held_by_a_body(x, ys))
      return refused(name_in_message(x),
                     " is a constant that a scan or a cond uses; make it a variable or an input");
  }
  if (seeds.size() != seeded.size())
    return refused("got ", seeds.size(), " seeds for ", seeded.size(), " nodes");
  for (size_t i = 0; i < seeds.size(); ++i) {
    NodeData unused;
    if (Inference in(unused); !in.same_types({seeds[i].value()}, {seeded[i].value()}, "a seed")) {
      return refused(in.failure);
    }
  }
  return absl::OkStatus();
}

Nodes finish(Nodes found, const Nodes& like, bool is_gradient) {
  for (size_t i = 0; i < found.size(); ++i) {
    const int64_t first_id = next_node_id(like[i].graph());
    found[i] = derivative(or_zeros(found[i], like[i]),
                          is_gradient && like[i].value().node->op == &kVariable);
    if (found[i].ok()) attribute_to(*found[i].value().node, {found[i]}, first_id, true);
  }
  return found;
}

int64_t oldest_id(const Nodes& xs) {
  int64_t oldest = INT64_MAX;
  for (const Node& x : xs) oldest = std::min(oldest, x.value().node->id);
  return oldest;
}

// Pulling back is linear in the cotangents, so differentiating it by them gives the other product.
Nodes push_forward(const Nodes& ys, const Nodes& xs, const Nodes& tangents) {
  const Graph graph = ys[0].graph();
  const int64_t first_id = next_node_id(graph);
  Nodes dummies, reached, directions;
  for (const Node& y : ys) dummies.push_back(zeros_like(y));
  const Nodes pulled = pull_back(graph, to_values(ys), dummies, to_values(xs), oldest_id(xs));
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!pulled[i].is_set()) continue;
    if (!pulled[i].ok()) return Nodes(ys.size(), pulled[i]);
    reached.push_back(pulled[i]);
    directions.push_back(tangents[i]);
  }
  return pull_back(graph, to_values(reached), directions, to_values(dummies), first_id);
}

// What pulling back gives, by forward mode, if y is a curve or the sum of one. Otherwise unset.
Node slope_of_curve(const Node& y, const Node& x, const Node& cotangent) {
  const NodeData& last = *y.value().node;
  const Node u = last.is("reduce_sum") ? Node(y.graph(), last.operands[0]) : y;
  if (!is_curve(u, x)) return {};
  const Node weights = pull_back(y.graph(), {y.value()}, {cotangent}, {u.value()}, last.id)[0];
  const Node ones = ones_like(x);
  attribute_to(last, {ones}, ones.value().node->id, true);
  const Node terms = or_zeros(push_forward({u}, {x}, {ones})[0], u) * weights;
  return reshape(sum_to(terms, ones_but(u.rank(), 0, x.shape()[0])), x.shape());
}

}  // namespace

Nodes vjp(const Nodes& ys, const Nodes& xs, const Nodes& cotangents, Source source) {
  if (auto error = check_request("vjp", ys, xs, ys, cotangents, source); !error.ok()) {
    return Nodes(xs.size(), Node(error));
  }
  if (xs.empty()) return {};
  if (ys.size() == 1 && xs.size() == 1) {
    if (const Node slope = slope_of_curve(ys[0], xs[0], cotangents[0]); slope.is_set())
      return finish({slope}, xs, true);
  }
  return finish(pull_back(xs[0].graph(), to_values(ys), cotangents, to_values(xs), oldest_id(xs)),
                xs, true);
}

Nodes jvp(const Nodes& ys, const Nodes& xs, const Nodes& tangents, Source source) {
  if (auto error = check_request("jvp", ys, xs, xs, tangents, source); !error.ok()) {
    return Nodes(ys.size(), Node(error));
  }
  if (ys.empty()) return {};
  return finish(push_forward(ys, xs, tangents), ys, false);
}

Nodes gradients(const Operand& y, const Nodes& xs) {
  const auto failed = [&](const std::string& reason) {
    return Nodes(xs.size(), refuse("gradient", {y}, reason));
  };
  if (y.node() == nullptr || !y.node()->ok() || y.rank() != 0) {
    return failed("y must be a scalar; reduce it, or use vjp or jacobian");
  }
  if (auto error = check_request("gradient", {*y.node()}, xs, {}, {}, y.source()); !error.ok()) {
    return Nodes(xs.size(), Node(error));
  }
  NodeSet reached;
  bool is_from_derivative = false;
  for (const NodePtr& node : topological_order({y.node()->value()})) {
    reached.insert(node.get());
    is_from_derivative = is_from_derivative || node->is("derivative");
  }
  for (const Node& x : xs) {
    if (!is_from_derivative && !reached.contains(x.value().node.get())) {
      return failed(str("y does not depend on ", name_in_message(x)));
    }
  }
  return vjp({*y.node()}, xs, {Operand(1, y.source()).as(y)});
}

Node gradient(const Operand& y, const Node& x) { return gradients(y, {x})[0]; }

Node jacobian(const Operand& y, const Node& x) {
  if (y.node() == nullptr || !y.node()->ok()) return refuse("jacobian", {y}, "y must be a node");
  if (auto error = check_request("jacobian", {*y.node()}, {x}, {}, {}, y.source()); !error.ok())
    return Node(error);
  const Dim count = y.shape().count();
  const Node basis =
      reshape(cast(eye(y.graph(), count, y.source()), y.dtype()), join({count}, y.shape()));
  const Node rows = vmap([&](const Nodes& row) { return vjp({*y.node()}, {x}, row); }, {basis})[0];
  return reshape(rows, join(y.shape(), x.shape()));
}

Node hessian(const Operand& y, const Node& x) {
  return jacobian(
      {y.rank() == 0 && y.node() != nullptr ? vjp({*y.node()}, {x}, {ones_like(y)}, y.source())[0]
                                            : jacobian(y, x),
       y.source()},
      x);
}

Nodes vmap(const std::function<Nodes(Nodes)>& body, const Nodes& xs, Source source) {
  const Graph graph = xs.empty() ? Graph() : xs[0].graph();
  Batching batching{.size = xs.empty() ? Dim(0) : xs[0].shape()[0],
                    .first_id = next_node_id(graph)};
  const auto refused = [&](const std::string& reason) {
    return refuse("vmap", to_operands(xs, source), reason);
  };
  Nodes slices;
  for (const Node& x : xs) {
    const Shape shape = x.shape().part(1, x.rank());
    batching.batches.push_back(reshape({x, source}, join({batching.size}, shape)));
    const bool fits = x.rank() > 0 && batching.batches.back().ok() && x.graph() == graph;
    slices.push_back(fits ? parameter_node(graph, {x.dtype(), shape})
                          : refused("each of xs needs the same first axis"));
  }
  Nodes results = body(slices);
  const absl::Status error = xs.empty() ? refused("needs something to map over").status()
                                        : first_error(joined(slices, results));
  if (!error.ok()) return Nodes(results.size(), Node(error));
  if (has_new_draws(results, batching.first_id)) {
    slices.push_back(parameter_node(graph, {DType::i64}));
    batching.batches.push_back(arange(graph, batching.size));
    results = draw_per_index(graph, results, batching.first_id, slices.back());
  }
  batching.batched = to_values(slices);
  return vectorize(graph, to_values(results), batching);
}

Node custom_gradient(const Operand& y, const Nodes& xs,
                     const std::function<Nodes(Node cotangent)>& backward) {
  if (y.node() == nullptr || !y.node()->ok())
    return refuse("custom_gradient", {y}, "y must be a node");
  const Graph graph = y.graph();
  const int64_t first_id = next_node_id(graph);
  const Node cotangent = parameter_node(graph, type_of(y.node()->value()));
  const absl::StatusOr<Closure> closure =
      close_region(graph, {cotangent}, backward(cotangent), first_id);
  if (!closure.ok()) return Node(closure.status());
  return make_nodes(graph, kCustomGradient, joined(joined({*y.node()}, xs), closure->captures),
                    {std::ssize(xs)}, {closure->region}, y.source())[0];
}

}  // namespace lazygrad
