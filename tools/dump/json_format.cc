// The graph for scripts.
#include <nlohmann/json.hpp>
#include <ostream>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

using Json = nlohmann::json;

Json to_json(const Dim& dim) { return dim.is_known() ? Json(dim.size()) : Json(str(dim)); }

Json to_json(const Shape& shape) {
  Json dims = Json::array();
  for (const Dim& dim : shape.dims()) dims.push_back(to_json(dim));
  return dims;
}

Json reference(const GraphView& view, const Value& value) {
  return {{"node", view.item(*value.node).number}, {"result", value.index}};
}

Json references(const GraphView& view, const Values& values) {
  Json list = Json::array();
  for (const Value& value : values) list.push_back(reference(view, value));
  return list;
}

Json attribute_json(const Attribute& attribute) {
  const auto convert = []<class T>(const T& value) -> Json {
    if constexpr (std::is_same_v<T, Tensor>) {
      return summary_of(value);
    } else if constexpr (std::is_same_v<T, Dim> || std::is_same_v<T, Shape>) {
      return to_json(value);
    } else if constexpr (std::is_same_v<T, DType>) {
      return name_of(value);
    } else {
      return value;
    }
  };
  return std::visit(convert, attribute);
}

Json nodes_json(const GraphView& view, const std::vector<NodePtr>& nodes) {
  Json list = Json::array();
  for (const NodePtr& node : nodes) {
    const GraphView::Item& item = view.item(*node);
    Json& json = list.emplace_back(Json{{"id", item.number},
                                        {"op", node->op->name},
                                        {"operands", references(view, node->operands)},
                                        {"layer", item.layer},
                                        {"role", kRoleNames[static_cast<int>(item.role)]},
                                        {"source", str(node->source)},
                                        {"attributes", Json::object()}});
    for (const Value& result : results_of(node)) {
      Json& type = json["results"].emplace_back(
          Json{{"dtype", name_of(result.dtype())}, {"shape", to_json(result.shape())}});
      if (const auto name = view.names.find(result); name != view.names.end())
        type["name"] = name->second;
    }
    for (size_t i = 0; i < node->attributes.size(); ++i) {
      json["attributes"][std::string(node->op->attributes[i].name)] =
          attribute_json(node->attributes[i]);
    }
    for (const Region& region : node->regions) {
      json["regions"].push_back(
          {{"parameters", references(view, region.parameters)},
           {"nodes",
            nodes_json(view, topological_order(joined(region.parameters, region.results)))},
           {"results", references(view, region.results)}});
    }
  }
  return list;
}

}  // namespace

void write_json(const GraphView& view, std::ostream& out) {
  Json json = {{"nodes", nodes_json(view, view.nodes)},
               {"variables", Json::array()},
               {"entries", Json::object()},
               {"metadata", Json::object()}};
  for (const auto& [key, value] : view.contents.metadata) json["metadata"][key] = value;
  for (const StoredVariable& variable : view.contents.variables) {
    json["variables"].push_back({{"name", variable.value.node->get<std::string>("name")},
                                 {"node", view.item(*variable.value.node).number},
                                 {"trainable", variable.trainable}});
  }
  for (const auto& [name, entry] : view.contents.entries) {
    Json& item = json["entries"][name] = {{"outputs", Json::array()}, {"updates", Json::array()}};
    for (const auto& [output, value] : entry->outputs)
      item["outputs"].push_back({{"name", output}, {"value", reference(view, value)}});
    for (const auto& [variable, value] : entry->updates) {
      item["updates"].push_back(
          {{"variable", reference(view, variable)}, {"value", reference(view, value)}});
    }
    if (entry->mode) item["mode"] = *entry->mode == Mode::training ? "training" : "inference";
  }
  out << json.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace lazygrad
