#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

absl::Status require_known(const NodeData& node, const Shape& shape) {
  if (shape.is_known()) return absl::OkStatus();
  return invalid(describe(node), ": no feed gives the sizes in ", shape);
}

// Gives `attributes` those sizes, and says whether that changed them.
absl::StatusOr<bool> substitute(const NodeData& node, const Sizes& sizes, Attributes& attributes) {
  bool changed = false;
  for (Attribute& attribute : attributes) {
    if (Dim* dim = std::get_if<Dim>(&attribute); dim != nullptr && !dim->is_known()) {
      *dim = dim->substitute(sizes);
      LG_RETURN_IF_ERROR(require_known(node, {*dim}));
      changed = true;
    } else if (Shape* shape = std::get_if<Shape>(&attribute);
               shape != nullptr && !shape->is_known()) {
      *shape = shape->substitute(sizes);
      LG_RETURN_IF_ERROR(require_known(node, *shape));
      changed = true;
    }
  }
  return changed;
}

// Shape rules cannot tell a named size that turns out to be 1 from a literal 1, which broadcasts.
absl::Status check_assumptions(const Values& roots, const Sizes& sizes) {
  for (const NodePtr& node : topological_order_with_regions(roots)) {
    for (const auto& [a, b] : node->assumed_equal) {
      const Dim left = a.substitute(sizes), right = b.substitute(sizes);
      LG_RETURN_IF_ERROR(require_known(*node, {left, right}));
      if (left == right) continue;
      const auto shown = [](const Dim& dim, const Dim& size) {
        return dim.is_known() ? str(dim) : str(dim, " = ", size);
      };
      return invalid(describe(*node), ": sizes ", shown(a, left), " and ", shown(b, right),
                     " differ");
    }
  }
  return absl::OkStatus();
}

}  // namespace

Nodes specialize(const Graph& graph, const Values& roots, const Sizes& sizes, Mode mode) {
  if (auto error = check_assumptions(roots, sizes); !error.ok())
    return Nodes(roots.size(), Node(error));
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->op->identity) return {operands[0]};
    if (node->op == &kMode) return {Operand(mode == Mode::training).as(graph, DType::boolean)};
    if (node->attributes.empty() || node->op == &kConstant) return {};
    Attributes attributes = node->attributes;
    const absl::StatusOr<bool> changed = substitute(*node, sizes, attributes);
    if (!changed.ok()) return {Node(changed.status())};
    if (node->op == &kSize)
      return {Operand(std::get<Dim>(attributes[0]), node->source).as(graph, DType::i64)};
    return *changed ? remake(graph, *node, operands, std::move(attributes), node->regions)
                    : Nodes();
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
