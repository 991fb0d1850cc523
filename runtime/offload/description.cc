#include "lazygrad/runtime/offload/description.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/memory_plan.h"

namespace lazygrad {
namespace {

static_assert(static_cast<int>(DType::f64) == LG_F64 && static_cast<int>(DType::f16) == LG_F16);

constexpr int64_t kSlack = 32;  // Some devices' kernels write whole blocks, and one more.

lg_node_kind kind_of(const Op& op) {
  if (op.expand != nullptr) return LG_COMPOSITE;
  if (op.view != nullptr) return LG_VIEW;
  if (op.placements != nullptr) return LG_PLACEMENT;
  return op.elementwise ? LG_ELEMENTWISE : LG_PLAIN;
}

std::vector<Layout> layouts_of(const NodeData& node) {
  if (node.op->view != nullptr)
    return {
        node.op->view(node, Layout::dense(node.operands[0].shape().sizes())).value_or(Layout())};
  if (node.op->placements == nullptr) return {};
  return node.op->placements(node, Layout::dense(node.shape().sizes()));
}

Ints integers_in(const Attribute& attribute) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return {*integer};
  if (const auto* integers = std::get_if<Ints>(&attribute)) return *integers;
  if (const auto* dim = std::get_if<Dim>(&attribute)) return {dim->size()};
  if (const auto* shape = std::get_if<Shape>(&attribute)) return shape->sizes();
  if (const auto* dtype = std::get_if<DType>(&attribute)) return {static_cast<int64_t>(*dtype)};
  return {};
}

int32_t count_of(const auto& items) { return static_cast<int32_t>(items.size()); }

}  // namespace

lg_scalar scalar_at(const std::byte* bytes, DType dtype) {
  const Tensor value = Tensor::over({}, dtype, bytes);
  return is_float(dtype) ? lg_scalar{.real = value.item<double>()}
                         : lg_scalar{.integer = value.item<int64_t>()};
}

const char* Description::text_of(std::string_view name) {
  return keep(joined<char>({name.begin(), name.end()}, {'\0'}));
}

lg_value& Description::value_of(const Value& value) {
  const auto [found, is_new] = values_.try_emplace(value);
  if (is_new) {
    found->second = {.dtype = static_cast<lg_dtype>(value.dtype()),
                     .rank = value.shape().rank(),
                     .sizes = keep(value.shape().sizes()),
                     .bytes = type_of(value).byte_size(),
                     .buffer = -1,
                     .scalar = -1};
  }
  return found->second;
}

const lg_value* Description::values_of(const Values& values) {
  std::vector<lg_value> described;
  for (const Value& value : values) described.push_back(value_of(value));
  return keep(std::move(described));
}

lg_node Description::node_of(const NodePtr& node) {
  kept_.push_back(node);
  std::vector<lg_attribute> attributes;
  for (const Attribute& attribute : node->attributes) {
    const Ints integers = integers_in(attribute);
    const auto* real = std::get_if<double>(&attribute);
    const auto* text = std::get_if<std::string>(&attribute);
    attributes.push_back({text_of(node->op->attributes[attributes.size()].name), count_of(integers),
                          keep(integers), real != nullptr ? *real : 0,
                          text != nullptr ? text->c_str() : nullptr});
  }
  std::vector<lg_layout> layouts;
  for (const Layout& layout : layouts_of(*node))
    layouts.push_back({layout.rank(), keep(layout.sizes), keep(layout.strides), layout.offset});
  return {.op = text_of(node->op->name),
          .kind = kind_of(*node->op),
          .operand_count = count_of(node->operands),
          .result_count = count_of(node->results),
          .attribute_count = count_of(attributes),
          .operands = values_of(node->operands),
          .results = values_of(results_of(node)),
          .attributes = keep(attributes),
          .layouts = keep(layouts)};
}

const lg_node& Description::describe(const NodePtr& node,
                                     const std::function<bool(const Value&)>& is_scalar) {
  for (const Value& operand : node->operands)
    value_of(operand).scalar = is_scalar(operand) ? 0 : -1;
  return *keep(std::vector{node_of(node)});
}

lg_function& Description::describe(const Region& function, size_t scalar_count) {
  const Values parameters =
      part_of(function.parameters, 0, function.parameters.size() - scalar_count);
  Values scalars = part_of(function.parameters, parameters.size());
  std::vector<NodePtr> order = topological_order(function.results);
  for (const NodePtr& node : order) {
    if (const Tensor* constant = constant_of({node})) {
      scalars.push_back({node});
      constants_.push_back(scalar_at(constant->bytes(), constant->dtype()));
    }
  }
  std::erase_if(
      order, [](const NodePtr& node) { return node->op == &kConstant || node->op == &kParameter; });

  int32_t workspace = 0;
  for (const Value& value : joined(parameters, function.results))
    value_of(value).buffer = workspace++;
  ValueMap<size_t> place;
  std::vector<Lifetime> lifetimes;
  const auto use = [&](const Value& value, int64_t step) {
    if (value_of(value).buffer >= 0) return;
    if (place.try_emplace(value, lifetimes.size()).second)
      lifetimes.push_back({round_up(value_of(value).bytes, kSlack) + kSlack});
    lifetimes[place[value]].add_use(step);
  };
  for (int32_t i = 0; i < count_of(scalars); ++i) {
    value_of(scalars[i]).scalar = i;
    use(scalars[i], 0);
  }
  for (int64_t step = 0; step < std::ssize(order); ++step) {
    for (const Value& value : joined(order[step]->operands, results_of(order[step])))
      use(value, step);
  }
  const MemoryPlan plan = plan_memory(lifetimes);
  for (const auto& [value, i] : place) {
    value_of(value).buffer = workspace;
    value_of(value).offset = plan.offsets[i];
  }

  std::vector<lg_node> nodes;
  nodes.reserve(order.size());
  for (const NodePtr& node : order) nodes.push_back(node_of(node));
  return *keep(std::vector{lg_function{.parameter_count = count_of(parameters),
                                       .result_count = count_of(function.results),
                                       .scalar_count = count_of(scalars),
                                       .node_count = count_of(nodes),
                                       .parameters = values_of(parameters),
                                       .results = values_of(function.results),
                                       .scalars = values_of(scalars),
                                       .nodes = keep(nodes),
                                       .workspace_bytes = plan.bytes}});
}

}  // namespace lazygrad
