#include "lazygrad/autodiff/vectorize.h"

#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// Splits `parameters` by whether c's operands, from `first` on, are batched.
Batching batching_of(const Call& c, const Values& parameters, size_t first) {
  Batching batching{.size = c.batch};
  for (size_t i = 0; i < parameters.size(); ++i) {
    (c.batched[first + i] ? batching.batched : batching.shared).push_back(parameters[i]);
    (c.batched[first + i] ? batching.batches : batching.shared_values).push_back(c.x[first + i]);
  }
  return batching;
}

Node batch_elementwise(const Call& c) {
  Nodes operands = c.x;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (c.batched[i]) operands[i] = batched_to_rank(operands[i], c.node.shape().rank());
  }
  return c.again(operands);
}

Nodes batch_composite(const Call& c) {
  Nodes stand_ins;
  for (const Value& operand : c.node.operands) {
    // Expansions look at constants.
    const bool is_constant = constant_of(operand) != nullptr;
    stand_ins.push_back(is_constant ? Node(c.graph, operand)
                                    : parameter_node(c.graph, type_of(operand)));
  }
  const Nodes expansion = expand(c.graph, c.node, stand_ins);
  if (!first_error(expansion).ok()) return expansion;
  return vectorize(c.graph, to_values(expansion), batching_of(c, to_values(stand_ins), 0));
}

// The loop stays outermost, and each of its steps handles the whole batch.
Nodes batch_scan(const Call& c) {
  const ScanParts parts(c.node);
  const Region& body = c.node.regions[0];
  Call step = c;
  for (int i = 0; i < parts.carries + parts.sequences; ++i) {
    if (i < parts.carries) {
      step.x[i] = batched_operand(c, i);
      step.batched[i] = true;
    } else if (c.batched[i]) {
      step.x[i] = swap_axes(c.x[i], 0, 1);
    }
  }
  Scanned result = scan(
      [&](const Nodes& carry, const Nodes& xs) {
        Call inside = step;
        inside.x = joined(joined(carry, xs), parts.captures(c.x));
        const Nodes results =
            vectorize(c.graph, body.results, batching_of(inside, body.parameters, 0));
        return Scanned{parts.carry(results), parts.ys(results)};
      },
      parts.carry(step.x), parts.xs(step.x), {.reverse = parts.reverse});
  for (Node& y : result.ys) y = swap_axes(y, 0, 1);
  return joined(result.carry, result.ys);
}

Nodes batch_cond(const Call& c) {
  const auto branch = [&](const Region& region) {
    return vectorize(c.graph, region.results, batching_of(c, region.parameters, 1));
  };
  return cond(
      c.x[0], [&] { return branch(c.node.regions[0]); }, [&] { return branch(c.node.regions[1]); });
}

Nodes batch_by_looping(const Call& c) {
  Nodes sequences;
  for (size_t i = 0; i < c.x.size(); ++i) {
    if (c.batched[i]) sequences.push_back(c.x[i]);
  }
  const auto body = [&](const Nodes&, const Nodes& xs) {
    Nodes operands = c.x;
    for (size_t i = 0, next = 0; i < operands.size(); ++i) {
      if (c.batched[i]) operands[i] = xs[next++];
    }
    return Scanned{{}, remake(c.graph, c.node, operands, c.node.attributes, c.node.regions)};
  };
  return scan(body, {}, sequences).ys;
}

Nodes apply_batching_rule(const Call& c) {
  const Op& op = *c.node.op;
  if (op.elementwise) return {batch_elementwise(c)};
  if (op.batch != nullptr) return {op.batch(c)};
  if (op.expand != nullptr) return batch_composite(c);
  if (c.node.is("scan")) return batch_scan(c);
  if (c.node.is("cond") && !c.batched[0]) return batch_cond(c);
  return batch_by_looping(c);
}

}  // namespace

Nodes vectorize(const Graph& graph, const Values& roots, const Batching& batching) {
  ValueSet batched(batching.batched.begin(), batching.batched.end());
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    Call c{.node = *node, .graph = graph, .x = operands, .batch = batching.size};
    for (const Value& operand : node->operands) c.batched.push_back(batched.contains(operand));
    if (std::count(c.batched.begin(), c.batched.end(), true) == 0) return {};
    for (const Value& result : results_of(node)) batched.insert(result);
    const int64_t first_new = next_node_id(graph);
    Nodes results = apply_batching_rule(c);
    attribute_to(*node, results, first_new, node->is_backward);
    return results;
  };
  Nodes results = rewrite(graph, roots, rule,
                          {.first_id = batching.first_id,
                           .from = joined(batching.batched, batching.shared),
                           .to = joined(batching.batches, batching.shared_values)});
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!batched.contains(roots[i]))
      results[i] = broadcast_to(results[i], join({batching.size}, results[i].shape()));
  }
  return results;
}

}  // namespace lazygrad
