// The transforms and the scheduler each handle scan and cond themselves.
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Type step_type(const Value& sequence) {
  return {sequence.dtype(), sequence.shape().part(1, sequence.shape().rank())};
}

Types scan_types(Inference& in) {
  const Values& operands = in.node.operands;
  const Region& body = in.node.regions[0];
  const ScanParts parts(in.node);
  if (parts.sequences < 1) return in.fail("needs a sequence to run along");
  if (parts.carries < 0 || parts.carries > std::ssize(operands) - parts.sequences ||
      parts.carries > std::ssize(body.results)) {
    return in.fail("the body must return as many carries as it takes");
  }
  const Dim length = parts.xs(operands)[0].shape()[0];
  Types parameters = types_of(operands);
  for (int64_t i = parts.carries; i < parts.carries + parts.sequences; ++i) {
    if (operands[i].shape().rank() == 0) return in.fail("a sequence needs an axis to run along");
    in.same(length, operands[i].shape()[0], "lengths");
    parameters[i] = step_type(operands[i]);
  }
  in.binds(body, parameters);
  in.same_types(parts.carry(body.results), parts.carry(operands), "a new carry");
  Types results = parts.carry(parameters);
  for (const Value& y : parts.ys(body.results))
    results.push_back({y.dtype(), join({length}, y.shape())});
  return results;
}

constexpr Op kScan = {
    .name = "scan",
    .doc =
        "scan(body, carry, xs, {.reverse}): Runs body along axis 0 of xs, passing carry on and "
        "stacking its ys.",
    .operands = kAnyCount,
    .attributes = {{{"carries", Kind::integer},
                    {"sequences", Kind::integer},
                    {"reverse", Kind::integer}}},
    .regions = 1,
    .shape = scan_types,
    .fallible = true,
    .moves_data = true,
};

constexpr Op kCond = {
    .name = "cond",
    .doc = "cond(predicate, if_true, if_false): The results of one branch; the other is not run.",
    .operands = kAnyCount,  // The predicate, then what either branch captures.
    .regions = 2,
    .shape =
        [](Inference& in) {
          if (type_of(in.node.operands[0]) != Type{DType::boolean})
            return in.fail("the predicate must be a bool scalar");
          const Regions& branches = in.node.regions;
          for (const Region& branch : branches)
            in.binds(branch, types_of(part_of(in.node.operands, 1)));
          in.same_types(branches[1].results, branches[0].results, "a result of the second branch");
          return types_of(branches[0].results);
        },
    .fallible = true,
    .moves_data = true,
};

constexpr Op kCall = {
    .name = "call",
    .doc = "call(kernel, xs, results): The results of a kernel that SessionOptions supplies.",
    .operands = kAnyCount,
    // The results' dtypes and ranks, and all their sizes in a row.
    .attributes = {{{"kernel", Kind::text},
                    {"dtypes", Kind::text},
                    {"ranks", Kind::integers},
                    {"sizes", Kind::shape}}},
    .shape =
        [](Inference& in) {
          const Shape& sizes = in.node.get<Shape>("sizes");
          std::istringstream dtypes(in.node.get<std::string>("dtypes"));
          Types results;
          int used = 0;
          for (const int64_t rank : in.node.get<Ints>("ranks")) {
            std::string name;
            dtypes >> name;
            const std::optional<DType> dtype = dtype_named(name);
            if (!dtype || rank < 0 || rank > sizes.rank() - used)
              return in.fail("its results are malformed");
            results.push_back({*dtype, sizes.part(used, used + static_cast<int>(rank))});
            used += static_cast<int>(rank);
          }
          return results;
        },
    .fallible = true,
    .moves_data = true,
    .reverse =
        [](const Call& c) {
          const auto error = invalid(describe(c.node), ": kernel '", c.get<std::string>("kernel"),
                                     "' has no gradient; give it one with custom_gradient");
          return Nodes(c.x.size(), Node(error));
        },
};

absl::StatusOr<Closure> close_body(const Graph& graph, const Nodes& parameters,
                                   const Nodes& results, int64_t first_id, bool hoist) {
  LG_RETURN_IF_ERROR(first_error(results));
  for (const NodePtr& node : topological_order(to_values(results), first_id)) {
    if (node->is("with_update")) return in_context(node->source, invalid(kNoUpdatesInside));
  }
  return close_region(graph, parameters, results, first_id, hoist);
}

Scanned all_failed(const Scanned& like, const Node& error) {
  return {Nodes(like.carry.size(), error), Nodes(like.ys.size(), error)};
}

}  // namespace

OpList control_ops() { return {&kScan, &kCond, &kCall}; }

ScanParts::ScanParts(const NodeData& scan)
    : carries(scan.get("carries")),
      sequences(scan.get("sequences")),
      reverse(scan.get("reverse") != 0) {}

Scanned scan(const std::function<Scanned(Nodes carry, Nodes xs)>& body, const Nodes& carry,
             const Nodes& xs, ScanOptions options, Source source) {
  const Nodes given = joined(carry, xs);
  const Graph graph = given.empty() ? Graph() : given[0].graph();
  const int64_t first_id = next_node_id(graph);
  Nodes parameters;
  for (const Node& x : given) {
    const bool is_carry = parameters.size() < carry.size();
    parameters.push_back(
        !x.ok() ? x : parameter_node(graph, is_carry ? type_of(x.value()) : step_type(x.value())));
  }
  // The body runs even on errors: it alone knows how many results the caller expects.
  const Scanned step =
      body(part_of(parameters, 0, carry.size()), part_of(parameters, carry.size()));
  const auto refused = [&](const char* reason) {
    return all_failed(step, refuse("scan", to_operands(given, source), reason));
  };
  if (xs.empty() || !first_error(given).ok()) return refused("needs a sequence to run along");
  if (step.carry.size() != carry.size())
    return refused("the body must return as many carries as it takes");
  Nodes results = joined(step.carry, step.ys), sequences = xs;
  if (has_new_draws(results, first_id)) {
    sequences.push_back(arange(graph, xs[0].shape()[0]));
    parameters.push_back(parameter_node(graph, {DType::i64}));
    results = draw_per_index(graph, results, first_id, parameters.back());
  }
  const absl::StatusOr<Closure> closure = close_body(graph, parameters, results, first_id, true);
  if (!closure.ok()) return all_failed(step, Node(closure.status()));
  const Nodes made =
      make_nodes(graph, kScan, joined(joined(carry, sequences), closure->captures),
                 {std::ssize(carry), std::ssize(sequences), int64_t{options.reverse}},
                 {closure->region}, source);
  if (!made[0].ok()) return all_failed(step, made[0]);
  return {part_of(made, 0, carry.size()), part_of(made, carry.size())};
}

Nodes cond(const Operand& predicate, const std::function<Nodes()>& if_true,
           const std::function<Nodes()>& if_false) {
  const Graph graph = predicate.graph();
  const int64_t first_id = next_node_id(graph);
  const Nodes first = if_true(), second = if_false();
  const size_t count = std::max<size_t>(first.size(), 1);
  if (predicate.node() == nullptr || !predicate.node()->ok()) {
    return Nodes(count, refuse("cond", {predicate}, "the predicate must be a node"));
  }
  // Closed together, so that both branches take the same parameters.
  const absl::StatusOr<Closure> both =
      close_body(graph, {}, joined(first, second), first_id, false);
  if (!both.ok()) return Nodes(count, Node(both.status()));
  const auto& [parameters, results] = both->region;
  const Regions branches = {{parameters, part_of(results, 0, first.size())},
                            {parameters, part_of(results, first.size())}};
  return spread_error(make_nodes(graph, kCond, joined({*predicate.node()}, both->captures), {},
                                 branches, predicate.source()),
                      count);
}

Nodes call(std::string kernel, const Nodes& xs, const std::vector<ResultSpec>& results,
           Source source) {
  std::string dtypes;
  Ints ranks;
  Shape sizes;
  for (const auto& [dtype, shape] : results) {
    dtypes += str(dtypes.empty() ? "" : " ", dtype);
    ranks.push_back(shape.rank());
    sizes = join(sizes, shape);
  }
  return spread_error(
      make_nodes(kCall, to_operands(xs, source), {std::move(kernel), dtypes, ranks, sizes}),
      std::max<size_t>(results.size(), 1));
}

}  // namespace lazygrad
