// Exporters compute shapes with ordinary ops. This works those out while importing.
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

using Arithmetic = std::optional<Dim> (*)(const Dim& a, const Dim& b);

// Exporters compare sizes with -1, which no size is.
std::optional<Dim> compare_sizes(const Dim& a, const Dim& b) {
  const auto is_negative = [](const Dim& x) { return x.is_known() && x.size() < 0; };
  if ((a - b).is_known() || is_negative(a) || is_negative(b)) return Dim(a == b);
  return std::nullopt;
}

// Stands numbers in for sizes: each is a place in `all`.
struct Numbering {
  Imported add(Scope& scope, Imported& value) {
    const Node node = scope.node_of(value);
    const absl::StatusOr<Tensor> known = value.sizes.empty() ? known_value(node) : Tensor();
    if (!known.ok()) return {Node(known.status())};
    const size_t first = all.size();
    all = joined(std::move(all),
                 value.sizes.empty() ? Shape(known->to_vector<int64_t>()).dims() : value.sizes);
    return {scope.graph.constant(
        Tensor::of(node.shape(), count_up(static_cast<int64_t>(first), std::ssize(all))))};
  }

  std::vector<Dim> at(const Node& places) const {
    std::vector<Dim> sizes;
    for (const int64_t place :
         known_value(places).value_or(Tensor::zeros({0})).to_vector<int64_t>())
      sizes.push_back(all[place]);
    return sizes;
  }

  std::vector<Dim> all;
};

}  // namespace

absl::StatusOr<Tensor> known_value(const Node& node, int64_t max_elements) {
  LG_RETURN_IF_ERROR(node.status());
  const Graph graph = node.graph();
  Rule fold;
  fold = [&](const NodePtr& step, const Nodes& operands) -> Nodes {
    if (step->op == &kConstant) return {};
    if (step->op->identity) return {operands[0]};
    const int64_t first_id = next_node_id(graph);
    if (step->op == &kRunCount) return {Operand(0).as(graph, DType::i64)};
    if (step->op == &kMode) return {Operand(false).as(graph, DType::boolean)};
    if (step->op == &kVariable) return rewrite(graph, {graph.state().initial_value(*step)}, fold);
    if (!step->regions.empty() || !step->shape().is_known() ||
        step->shape().count().size() > max_elements)
      return {Node(invalid("it is too large"))};
    if (step->op->expand != nullptr) {
      const Nodes expansion = expand(graph, *step, operands);
      return first_error(expansion).ok()
                 ? rewrite(graph, to_values(expansion), fold, {.first_id = first_id})
                 : expansion;
    }
    std::vector<Tensor> values;
    for (const Node& operand : operands) values.push_back(*constant_of(operand.value()));
    const auto results = evaluate(*step, values);
    return {results.ok() ? graph.constant(results->front()) : Node(results.status())};
  };
  const Node folded = rewrite(graph, {node.value()}, fold)[0];
  LG_RETURN_IF_ERROR(folded.status());
  return *constant_of(folded.value());
}

std::vector<Dim> follow_sizes(Scope& scope, const NodeProto& message,
                              const std::vector<Imported*>& inputs, const Convert& convert) {
  const std::string& op = message.op_type();
  if (op == "Shape" || op == "Size") {
    Converter c(scope, message, inputs);
    return measured_sizes(c).dims();
  }
  const auto has_sizes = [](const Imported* x) { return x != nullptr && !x->sizes.empty(); };
  if (std::none_of(inputs.begin(), inputs.end(), has_sizes) || inputs[0] == nullptr) return {};
  if (op == "Cast") return inputs[0]->sizes;
  if (op == "ReduceProd" && has_sizes(inputs[0]) && inputs[0]->node.rank() == 1)
    return {Shape(inputs[0]->sizes).count()};

  Numbering numbering;
  const std::map<std::string_view, Arithmetic> arithmetic = {
      {"Add", [](const Dim& a, const Dim& b) -> std::optional<Dim> { return a + b; }},
      {"Sub", [](const Dim& a, const Dim& b) -> std::optional<Dim> { return a - b; }},
      {"Mul", [](const Dim& a, const Dim& b) -> std::optional<Dim> { return a * b; }},
      {"Div",
       [](const Dim& a, const Dim& b) {
         return b.is_known() && b.size() <= 0 ? std::nullopt : std::optional(a / b);
       }},
      {"Equal", compare_sizes}};
  if (arithmetic.contains(op) && inputs.size() == 2 && inputs[1] != nullptr) {
    const Node a = numbering.add(scope, *inputs[0]).node, b = numbering.add(scope, *inputs[1]).node;
    const std::vector<Dim> left = numbering.at(a + b * 0), right = numbering.at(b + a * 0);
    std::vector<Dim> results;
    for (size_t i = 0; i < left.size(); ++i) {
      const std::optional<Dim> result = arithmetic.at(op)(left[i], right[i]);
      if (!result) return {};
      results.push_back(*result);
    }
    return results;
  }

  // An op that only moves elements does the same to their numbers. These are its first and last
  // inputs that are moved.
  const std::map<std::string_view, std::pair<size_t, size_t>> movers = {
      {"Concat", {0, SIZE_MAX}}, {"Where", {1, 2}},     {"Gather", {0, 0}},   {"Slice", {0, 0}},
      {"Squeeze", {0, 0}},       {"Unsqueeze", {0, 0}}, {"Reshape", {0, 0}},  {"Expand", {0, 0}},
      {"Split", {0, 0}},         {"Identity", {0, 0}},  {"Transpose", {0, 0}}};
  if (!movers.contains(op)) return {};
  const auto [first, last] = movers.at(op);
  std::vector<Imported> numbered(inputs.size());
  std::vector<Imported*> stand_ins = inputs;
  for (size_t i = first; i < inputs.size() && i <= last && inputs[i] != nullptr; ++i) {
    if (!is_integer(scope.node_of(*inputs[i]).dtype())) return {};
    stand_ins[i] = &(numbered[i] = numbering.add(scope, *inputs[i]));
  }
  Converter c(scope, message, stand_ins);
  return numbering.at(convert(c)[0]);
}

}  // namespace lazygrad::onnx
