#include "tests/random/checks.h"

#include <cmath>
#include <cstring>
#include <random>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/tools/selftest/samples.h"

namespace lazygrad {
namespace {

using Reals = std::vector<double>;
using Check = std::function<absl::Status(const Recipe&)>;

// The outputs of one step, and the variables after it.
absl::StatusOr<Tensors> outcome(const Graph& graph, const Tensors& feeds,
                                const SessionOptions& options) {
  LG_ASSIGN_OR_RETURN(Session session, Session::create(graph, options));
  LG_ASSIGN_OR_RETURN(Tensors all, session.run("step", feeds));
  LG_ASSIGN_OR_RETURN(const Tensors variables, session.variables());
  for (const auto& [name, value] : variables) all.set(name, value);
  return all;
}

SessionOptions plain() { return {.device = "reference", .optimize = false}; }

double largest_finite(const Reals& values) {
  double largest = 0;
  for (const double x : values)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : INFINITY;
}

// The graph with each inexact result off by up to `noise`, as another order of rounding leaves it.
Graph roughened(const Graph& graph, double noise, int seed) {
  const Entry step = graph.entry("step");
  Nodes roots;
  for (const auto& [name, node] : step.outputs) roots.push_back(node);
  for (const Update& update : step.updates) roots.push_back(update.value);
  Rule rule;
  rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->op->expand != nullptr && !node->op->moves_data) {
      const int64_t first_id = next_node_id(graph);
      return rewrite(graph, to_values(expand(graph, *node, operands)), rule,
                     {.first_id = first_id, .into_regions = true});
    }
    constexpr std::array kExact = {"where", "negative", "abs",        "maximum",   "minimum",
                                   "floor", "round",    "reduce_max", "reduce_min"};
    if (operands.empty() || node->op->moves_data || !is_float(node->dtype()) ||
        std::ranges::count(kExact, node->op->name) > 0)
      return {};
    const Node y = with_operands(graph, node, operands)[0];
    // It depends on the last bits of the value too, or all the steps of a loop would err alike.
    const Node place = cast(reshape(arange(graph, y.shape().count()), y.shape()), y.dtype());
    const Node wobble = sin(place * 7.3 + ++seed * 1.7 + sin(y) * (10 / noise) % 7) * noise;
    // A sum errs by the size of its terms.
    const bool is_sum =
        node->is("add") || node->is("subtract") || node->is("reduce_sum") || node->is("contract");
    Nodes sizes;
    for (const Node& x : operands)
      sizes.push_back(node->is("subtract") && !sizes.empty() ? -abs(x) : abs(x));
    const Node size = is_sum ? with_operands(graph, node, sizes)[0] : y;
    return {where(is_finite(size), y + size * wobble, y)};
  };
  roots = rewrite(graph, to_values(roots), rule, {.into_regions = true});
  Entry rough = step;
  auto next = roots.begin();
  for (auto& [name, node] : rough.outputs) node = *next++;
  for (Update& update : rough.updates) update.value = *next++;
  graph.add_entry("step", rough);
  return graph;
}

// A difference counts only if it is well beyond what rounding does to the reference itself.
absl::Status agrees(const Recipe& recipe, const absl::StatusOr<Tensors>& expected,
                    const absl::StatusOr<Tensors>& found) {
  if (!expected.ok() && !found.ok()) return absl::OkStatus();
  const double rounding = recipe.dtype == DType::f32 ? 1e-6 : 2e-15;
  std::vector<absl::StatusOr<Tensors>> neighbours;
  constexpr size_t kNeighbours = 8;
  const auto rough = [&](size_t count) -> const auto& {
    while (neighbours.size() < count) {
      const RandomGraph made = build(recipe);
      neighbours.push_back(outcome(roughened(made.graph, rounding, 1000 * std::ssize(neighbours)),
                                   made.feeds, plain()));
    }
    return neighbours;
  };
  if (!expected.ok() || !found.ok()) {
    const bool is_borderline = std::ranges::any_of(
        rough(kNeighbours), [&](const auto& other) { return other.ok() == found.ok(); });
    return is_borderline
               ? absl::OkStatus()
               : invalid("it gives '", found.status(), "', not '", expected.status(), "'");
  }
  for (const auto& [name, tensor] : *expected) {
    if ((*found)[name].shape() != tensor.shape())
      return invalid(name, " has the shape ", (*found)[name].shape());
    const Reals wanted = tensor.to_vector<double>(), values = (*found)[name].to_vector<double>();
    const auto farthest = [&](const Reals& other) {
      return std::transform_reduce(wanted.begin(), wanted.end(), other.begin(), 0.0,
                                   std::ranges::max, distance);
    };
    const double error = farthest(values);
    double allowed = 10 * rounding * std::max(largest_finite(wanted), 1e-3);
    for (size_t i = 0; error > allowed && i < kNeighbours; ++i) {
      const absl::StatusOr<Tensors>& other = rough(i + 1)[i];
      allowed = std::max(allowed,
                         other.ok() ? 10 * farthest((*other)[name].to_vector<double>()) : INFINITY);
    }
    if (error > allowed)
      return invalid(name, " is off by ", error, ":\n", (*found)[name], "\nand not\n", tensor);
  }
  return absl::OkStatus();
}

absl::Status same_bits(const absl::StatusOr<Tensors>& a, const absl::StatusOr<Tensors>& b) {
  if (a.status() != b.status())
    return invalid("it gives '", b.status(), "', not '", a.status(), "'");
  for (const auto& [name, x] : a.value_or(Tensors())) {
    const Tensor& y = (*b)[name];
    if (x.shape() != y.shape() || std::memcmp(x.bytes(), y.bytes(), x.byte_size()) != 0)
      return invalid(name, " differs");
  }
  return absl::OkStatus();
}

// Along one direction. Where the slopes on the two sides differ, there is a kink or a jump.
absl::Status has_right_gradient(const RandomGraph& made) {
  for (const NodePtr& node : topological_order_with_regions({made.loss.value()})) {
    if (node->is("stop_gradient") || (node->is("cast") && node->dtype() == DType::f32))
      return absl::OkStatus();
  }
  const Graph& g = made.graph;
  const Node distance = g.input("distance", DType::f64, {});
  Nodes moved;
  for (const Node& leaf : made.leaves)
    moved.push_back(leaf + distance * random_uniform(g, leaf.shape(), -1, 1));
  const Node loss =
      rewrite(g, {made.loss.value()}, nullptr, {.from = to_values(made.leaves), .to = moved})[0];
  Tensors feeds = made.feeds;
  constexpr double kStep = 1e-6;
  const Entry entry = {
      .outputs = {{"loss", loss}, {"slope", vjp({loss}, {distance}, {ones_like(loss)})[0]}},
      .mode = Mode::training};
  LG_ASSIGN_OR_RETURN(Session session, Session::create(g));
  const bool draws = has_new_draws({loss}, 0);
  Reals losses, slopes;
  for (const double at : {-kStep, 0.0, kStep}) {
    const std::string name = draws ? str("at", at) : "at";  // A new entry starts its draws anew.
    if (draws || losses.empty()) g.add_entry(name, entry);
    feeds.set("distance", Tensor::scalar(at));
    const absl::StatusOr<Tensors> found = session.run(name, feeds);
    if (!found.ok()) return absl::OkStatus();
    losses.push_back((*found)["loss"].item<double>());
    slopes.push_back((*found)["slope"].item<double>());
  }
  const double left = (losses[1] - losses[0]) / kStep, right = (losses[2] - losses[1]) / kStep;
  const double allowed =
      1e-6 * (1 + std::abs(losses[1]) + std::abs(left)) + 2 * std::abs(left - right);
  if (!(std::abs(slopes[1] - (left + right) / 2) > allowed)) return absl::OkStatus();
  return invalid("the slope is ", slopes[1], ", and differences give ", left, " and ", right);
}

absl::Status check_recipe(const Recipe& recipe, const std::filesystem::path& scratch) {
  const RandomGraph made = build(recipe);
  LG_RETURN_IF_ERROR(made.graph.status());
  LG_RETURN_IF_ERROR(save_graph(made.graph, scratch));
  const absl::StatusOr<Tensors> found = outcome(made.graph, made.feeds, {.threads = 1});
  const absl::StatusOr<Tensors> expected = outcome(made.graph, made.feeds, plain());
  LG_RETURN_IF_ERROR(in_context("against reference", agrees(recipe, expected, found)));
  LG_RETURN_IF_ERROR(in_context(
      "in slices", agrees(recipe, expected,
                          outcome(made.graph, made.feeds, {.threads = 2, .batch_slices = 12}))));
  LG_ASSIGN_OR_RETURN(const Graph loaded, load_graph(scratch));
  LG_RETURN_IF_ERROR(in_context("reloaded, on 3 threads",
                                same_bits(found, outcome(loaded, made.feeds, {.threads = 3}))));
  const bool is_smooth = recipe.dtype == DType::f64 && !recipe.has_special_values;
  return is_smooth ? in_context("against finite differences", has_right_gradient(made))
                   : absl::OkStatus();
}

absl::Status explained(uint64_t seed, const Recipe& recipe, const Check& check) {
  if (check(recipe).ok()) return absl::OkStatus();
  const Recipe smallest = shrink(recipe, [&](const Recipe& part) { return !check(part).ok(); });
  const RandomGraph made = build(smallest);
  std::string listing;
  for (const NodePtr& node : topological_order(to_values(made.made))) {
    listing += str("\n  %", node->id, " = ", node->op->name);
    for (const Value& operand : node->operands) listing += str(" %", operand.node->id);
    listing += str(": ", node->results[0]);
  }
  return invalid("seed ", seed, ", shrunk to ", smallest.steps.size(),
                 " steps: ", check(smallest).message(), listing);
}

}  // namespace

absl::Status check_random_graph(uint64_t seed, const std::filesystem::path& scratch) {
  return explained(seed, Recipe::draw(seed),
                   [&](const Recipe& recipe) { return check_recipe(recipe, scratch); });
}

absl::Status check_split_graph(uint64_t seed, const std::vector<std::string>& devices) {
  Recipe drawn = Recipe::draw(seed);
  drawn.dtype = DType::f32;
  return explained(seed, drawn, [&](const Recipe& recipe) {
    const RandomGraph made = build(recipe);
    std::mt19937_64 random(seed);
    SessionOptions options = {.device = devices[0]};
    for (const Node& node : joined(made.leaves, made.made)) {
      // A pin that the device refuses is an error, so those are left out.
      options.pins[node.name()] = devices[random() % devices.size()];
      if (absl::IsUnimplemented(
              Session::create(made.graph, options)
                  ->describe_plan("step", {{"n", made.feeds["leaf0"].shape()[0].size()}})
                  .status()))
        options.pins.erase(node.name());
    }
    return agrees(recipe, outcome(made.graph, made.feeds, plain()),
                  outcome(made.graph, made.feeds, options));
  });
}

}  // namespace lazygrad
