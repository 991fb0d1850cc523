#include "lazygrad/runtime/feeds.h"

#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad {
namespace {

absl::Status unknown_feed(const Graph& graph, const std::string& name) {
  std::string known;
  for (const auto& [other, value] : graph.state().contents().named) {
    if (value.node->op == &kInput) known += (known.empty() ? "" : ", ") + other;
  }
  return absl::NotFoundError(
      str("feed '", name, "' is not an input; the graph has: ", known.empty() ? "none" : known));
}

}  // namespace

absl::StatusOr<Sizes> sizes_from_feeds(const Graph& graph, const Tensors& feeds) {
  Sizes sizes;
  std::map<std::string, std::string> given_by;
  for (const auto& [name, tensor] : feeds) {
    LG_RETURN_IF_ERROR(in_context(str("feed '", name, "'"), tensor.status()));
    const Node input = graph.find(name);
    if (!input.ok() || input.value().node->op != &kInput) return unknown_feed(graph, name);
    for (int axis = 0; axis < input.rank() && input.rank() == tensor.shape().rank(); ++axis) {
      const std::string size = input.shape()[axis].name();
      if (!size.empty() && sizes.try_emplace(size, tensor.shape()[axis].size()).second)
        given_by[size] = name;
    }
  }
  for (const auto& [name, tensor] : feeds) {
    const Node input = graph.find(name);
    const Shape expected = input.shape().substitute(sizes);
    if (tensor.dtype() == input.dtype() && tensor.shape() == expected) continue;
    std::string hint = tensor.dtype() != input.dtype() ? "; convert it with Tensor::to" : "";
    for (const Dim& dim : input.shape().dims()) {
      const auto giver = given_by.find(dim.name());
      if (giver != given_by.end() && giver->second != name) {
        hint += str("; '", giver->second, "' makes ", dim, " = ", sizes[giver->first]);
      }
    }
    return invalid("feed '", name, "' is ", Type{tensor.dtype(), tensor.shape()},
                   ", but the input is ", type_of(input.value()), hint);
  }
  return sizes;
}

absl::StatusOr<Sizes> complete_sizes(const Graph& graph, const Sizes& given, int64_t otherwise) {
  Sizes sizes;
  for (const auto& [name, value] : graph.state().contents().named) {
    for (const Dim& dim : value.shape().dims()) {
      if (value.node->op == &kInput && !dim.name().empty()) sizes[dim.name()] = otherwise;
    }
  }
  for (const auto& [name, size] : given) {
    if (!sizes.contains(name))
      return absl::NotFoundError(str("no input has a size named '", name, "'"));
    sizes[name] = size;
  }
  return sizes;
}

std::vector<NodePtr> inputs_of(const StoredEntry& entry) {
  std::vector<NodePtr> nodes = topological_order(entry.roots());
  std::erase_if(nodes, [](const NodePtr& node) { return node->op != &kInput; });
  return nodes;
}

}  // namespace lazygrad
