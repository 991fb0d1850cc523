// Reverse mode through scan and cond.
#include "lazygrad/autodiff/reverse.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// One step of the backward loop, written on the nodes of the forward body.
struct BackwardStep {
  Nodes seeds;  // For each result of the body, a parameter that stands for its cotangent, or unset.
  Nodes slopes;  // For each parameter of the body, its cotangent, or unset.
  int64_t first_id = 0;
};

// The places of the wanted operands, and of the carries that those reach in any number of steps.
Ints active_places(const Region& body, int64_t carries, std::vector<bool> is_active) {
  const std::vector<NodePtr> order = topological_order(body.results);
  for (;;) {
    Values xs;
    Ints places;
    for (int64_t i = 0; i < std::ssize(is_active); ++i) {
      if (!is_active[i]) continue;
      xs.push_back(body.parameters[i]);
      places.push_back(i);
    }
    const ValueSet active = active_values(order, xs);
    for (int64_t i = 0; i < carries; ++i)
      is_active[i] = is_active[i] || active.contains(body.results[i]);
    if (std::ranges::count(is_active, true) == std::ssize(places)) return places;
  }
}

BackwardStep differentiate_body(const Call& c, const std::vector<bool>& wanted) {
  const Region& body = c.node.regions[0];
  const ScanParts parts(c.node);
  BackwardStep step{.seeds = Nodes(body.results.size())};
  const auto seed = [&](size_t i) {
    step.seeds[i] = parameter_node(c.graph, type_of(body.results[i]));
  };
  for (size_t i = 0; i < c.g.size(); ++i) {
    if (c.g[i].is_set()) seed(i);
  }
  const Ints places = active_places(body, parts.carries, wanted);
  Values xs;
  for (const int64_t i : places) xs.push_back(body.parameters[i]);
  // A carry that gets a cotangent hands it to the step before, which may reach further carries.
  for (bool grew = true; grew;) {
    step.first_id = next_node_id(c.graph);
    step.slopes = Nodes(body.parameters.size());
    const Nodes found = pull_back(c.graph, body.results, step.seeds, xs);
    grew = false;
    for (size_t i = 0; i < xs.size(); ++i) {
      step.slopes[places[i]] = found[i];
      if (places[i] >= parts.carries || !found[i].ok() || step.seeds[places[i]].is_set()) continue;
      seed(places[i]);
      grew = true;
    }
  }
  return step;
}

// What the backward step reads of the forward one, and where to get it outside the loop.
struct Residuals {
  Values varying, fixed;
  Nodes sequences, values;  // One for each of those.
};

Residuals gather_residuals(const Call& c, const Values& roots, const BackwardStep& step) {
  const Region& body = c.node.regions[0];
  const ScanParts parts(c.node);
  NodeSet varies;
  for (const Value& x : joined(parts.carry(body.parameters), parts.xs(body.parameters)))
    varies.insert(x.node.get());
  for (const NodePtr& node : topological_order(body.results)) {
    for (const Value& operand : node->operands) {
      if (varies.contains(operand.node.get())) varies.insert(node.get());
    }
  }
  ValueMap<Node> known;
  for (int64_t i = parts.carries; i < parts.carries + parts.sequences; ++i)
    known[body.parameters[i]] = c.x[i];
  for (size_t i = parts.carries; i < body.results.size(); ++i)
    known.try_emplace(body.results[i], c.y[i]);

  Residuals residuals;
  Values recorded;
  ValueSet seen;
  for (const Node& seed : step.seeds) seen.insert(seed.value());
  const auto consider = [&](const Value& value) {
    if (value.node->id >= step.first_id || !seen.insert(value).second) return;
    const bool is_varying = varies.contains(value.node.get());
    (is_varying ? residuals.varying : residuals.fixed).push_back(value);
    if (is_varying && !known.contains(value)) recorded.push_back(value);
  };
  for (const NodePtr& node : topological_order(roots, step.first_id)) {
    for (const Value& operand : node->operands) consider(operand);
  }
  for (const Value& root : roots) consider(root);

  // The same loop with more results. Planning merges it with the original.
  const Nodes again = remake(c.graph, c.node, c.x, c.node.attributes,
                             {{body.parameters, joined(body.results, recorded)}});
  for (size_t i = 0; i < recorded.size(); ++i) {
    known[recorded[i]] = again[0].ok() ? again[body.results.size() + i] : again[0];
  }
  for (const Value& value : residuals.varying) residuals.sequences.push_back(known[value]);
  residuals.values = inline_region(c.graph, {parts.captures(body.parameters), residuals.fixed},
                                   parts.captures(c.x));
  return residuals;
}

}  // namespace

Nodes reverse_scan(const Call& c, const std::vector<bool>& wanted) {
  const ScanParts parts(c.node);
  BackwardStep step = differentiate_body(c, wanted);
  // The operands that get a cotangent: through a carry, as a running total, or as a sequence.
  Ints carried, summed, stacked;
  Nodes initial, seeds, sequences;
  for (int64_t i = 0; i < std::ssize(c.x); ++i) {
    if (step.slopes[i].is_set() && !step.slopes[i].ok()) return Nodes(c.x.size(), step.slopes[i]);
    if (i < parts.carries && step.seeds[i].is_set()) {
      carried.push_back(i);
      step.slopes[i] = or_zeros(step.slopes[i], step.seeds[i]);
      initial.push_back(or_zeros(c.g[i], c.x[i]));
      seeds.push_back(step.seeds[i]);
    } else if (step.slopes[i].is_set()) {
      (i < parts.carries + parts.sequences ? stacked : summed).push_back(i);
    }
  }
  for (const int64_t i : summed)
    initial.push_back(cast(zeros_like(c.x[i]), at_least_f32(c.x[i].dtype())));
  for (size_t i = parts.carries; i < c.g.size(); ++i) {
    if (!c.g[i].is_set()) continue;
    seeds.push_back(step.seeds[i]);
    sequences.push_back(c.g[i]);
  }
  const Ints operands = joined(joined(carried, summed), stacked);
  if (operands.empty()) return {};
  Values roots;
  for (const int64_t i : operands) roots.push_back(step.slopes[i].value());
  const Residuals residuals = gather_residuals(c, roots, step);
  sequences = joined(sequences, residuals.sequences);
  const size_t read = sequences.size();
  if (read == 0) sequences.push_back(parts.xs(c.x)[0]);  // For its length.

  const auto body = [&](const Nodes& carry, const Nodes& xs) {
    Nodes slopes =
        rewrite(c.graph, roots, nullptr,
                {.from = joined(joined(to_values(seeds), residuals.varying), residuals.fixed),
                 .to = joined(joined(part_of(carry, 0, carried.size()), part_of(xs, 0, read)),
                              residuals.values)});
    for (size_t i = carried.size(); i < carry.size(); ++i)
      slopes[i] = carry[i] + cast(slopes[i], carry[i].dtype());
    return Scanned{part_of(slopes, 0, carry.size()), part_of(slopes, carry.size())};
  };
  const Scanned backward = scan(body, initial, sequences, {.reverse = !parts.reverse});
  const Nodes found = joined(backward.carry, backward.ys);
  Nodes cotangents(c.x.size());
  for (size_t i = 0; i < operands.size(); ++i)
    cotangents[operands[i]] = cast(found[i], c.x[operands[i]].dtype());
  return cotangents;
}

// The branch that was taken is computed again.
Nodes reverse_cond(const Call& c, const std::vector<bool>& wanted) {
  const auto through = [&](const Region& branch) {
    const Nodes parts = pull_back_through(
        c, wanted, [&] { return inline_region(c.graph, branch, part_of(c.x, 1)); });
    Nodes results;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (wanted[i]) results.push_back(or_zeros(parts[i], c.x[i]));
    }
    return results;
  };
  const Nodes found = cond(
      c.x[0], [&] { return through(c.node.regions[0]); },
      [&] { return through(c.node.regions[1]); });
  Nodes cotangents(c.x.size());
  for (size_t i = 0, next = 0; i < cotangents.size(); ++i) {
    if (wanted[i]) cotangents[i] = found[next++];
  }
  return cotangents;
}

}  // namespace lazygrad
