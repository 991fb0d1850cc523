// Nothing in a file is trusted: each node is built again, through its op's shape rule.
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/graph_proto.h"
#include "lazygrad/io/raw_tensor.h"
#include "lazygrad/ops/table.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxRegionUses = 1000;

absl::StatusOr<DType> read_dtype(const std::string& name) {
  if (const std::optional<DType> dtype = dtype_named(name)) return *dtype;
  return invalid("no dtype is named '", name, "'");
}

Dim read_dim(const proto::Dim& message) {
  Dim sum = message.size();
  for (const proto::Dim::Term& term : message.terms()) {
    Dim product = term.coefficient();
    for (const std::string& name : term.names()) product = product * name;
    for (const auto& quotient : term.quotients()) {
      product = product * (read_dim(quotient.numerator()) / read_dim(quotient.denominator()));
    }
    sum = sum + product;
  }
  return sum;
}

absl::StatusOr<Tensor> read_tensor(const proto::Tensor& message) {
  LG_ASSIGN_OR_RETURN(const DType dtype, read_dtype(message.dtype()));
  const Shape shape = Ints(message.sizes().begin(), message.sizes().end());
  if (message.has_data()) return tensor_from_bytes({dtype, shape}, message.data());
  const Tensor listed =
      is_float(dtype)
          ? Tensor::of<double>(shape, {message.reals().begin(), message.reals().end()})
          : Tensor::of<int64_t>(shape, {message.integers().begin(), message.integers().end()});
  LG_RETURN_IF_ERROR(listed.status());
  return listed.to(dtype);
}

absl::StatusOr<Attribute> read_attribute(const proto::Attribute& message, Kind kind) {
  if (message.value_case() != proto::Attribute::kInteger + static_cast<int>(kind)) {
    return invalid("attribute '", message.name(), "' needs the field '",
                   kKindNames[static_cast<int>(kind)], "'");
  }
  switch (kind) {
    case Kind::integer:
      return message.integer();
    case Kind::real:
      return message.real();
    case Kind::text:
      return message.text();
    case Kind::integers:
      return Ints(message.integers().values().begin(), message.integers().values().end());
    case Kind::dim:
      return read_dim(message.dim());
    case Kind::shape: {
      std::vector<Dim> dims;
      for (const proto::Dim& dim : message.shape().dims()) dims.push_back(read_dim(dim));
      return Shape(dims);
    }
    case Kind::dtype: {
      LG_ASSIGN_OR_RETURN(const DType dtype, read_dtype(message.dtype()));
      return dtype;
    }
    case Kind::tensor:
      break;
  }
  LG_ASSIGN_OR_RETURN(Tensor tensor, read_tensor(message.tensor()));
  return tensor;
}

class Reader {
 public:
  explicit Reader(const proto::Graph& message)
      : message_(message), graph_({.seed = message.seed()}) {}

  absl::StatusOr<Graph> read() {
    if (!message_.has_format_version())
      return invalid("it has no format_version, so it is not a lazygrad graph");
    if (message_.format_version() > kFormatVersion) return unknown("its format is too new");
    if (message_.has_default_dtype()) {
      LG_ASSIGN_OR_RETURN(const DType dtype, read_dtype(message_.default_dtype()));
      graph_.set_default_dtype(dtype);
    }
    GraphContents& stored = graph_.state().stored;
    stored.next_stream = message_.next_stream();
    for (const proto::Metadata& item : message_.metadata())
      stored.metadata[item.key()] = item.value();
    for (const proto::RunCount& item : message_.run_counts())
      stored.run_counts[item.entry()] = item.count();
    for (const std::string& file : message_.source_files())
      files_.push_back(graph_.state().intern(file));
    for (const proto::Node& node : message_.nodes()) {
      if (const absl::Status status = read_node(node); !status.ok())
        return in_context(str("node ", node.id()), status);
    }
    for (const proto::Variable& variable : message_.variables())
      LG_RETURN_IF_ERROR(read_variable(variable));
    if (stored.variables.size() != variable_nodes_)
      return invalid("a variable has no initial value");
    for (const proto::Named& item : message_.names())
      LG_RETURN_IF_ERROR(node_at(item.value()).named(item.name()).status());
    for (const proto::Entry& entry : message_.entries()) LG_RETURN_IF_ERROR(read_entry(entry));
    LG_RETURN_IF_ERROR(graph_.status());
    return graph_;
  }

 private:
  absl::Status unknown(const std::string& what) const {
    return absl::UnimplementedError(
        str(what, " (the file has format version ", message_.format_version(),
            ", and this lazygrad reads up to version ", kFormatVersion, ")"));
  }

  Node node_at(const proto::Value& reference) const {
    const auto found = nodes_.find(reference.node());
    if (found == nodes_.end())
      return Node(invalid("node ", reference.node(), " is used before it is defined"));
    if (reference.result() < 0 || reference.result() >= std::ssize(found->second->results)) {
      return Node(invalid("node ", reference.node(), " has no result ", reference.result()));
    }
    return {graph_, {found->second, reference.result()}};
  }

  template <class References>
  Nodes nodes_at(const References& references) const {
    Nodes nodes;
    for (const proto::Value& reference : references) nodes.push_back(node_at(reference));
    return nodes;
  }

  absl::StatusOr<Attributes> read_attributes(const Op& op, const proto::Node& message) const {
    const auto specs = std::span(op.attributes).first(op.attribute_count());
    Attributes attributes(specs.size());
    std::vector<bool> is_given(specs.size());
    for (const proto::Attribute& attribute : message.attributes()) {
      const auto spec = std::find_if(specs.begin(), specs.end(), [&](const AttributeSpec& s) {
        return s.name == attribute.name();
      });
      if (spec == specs.end())
        return unknown(str(op.name, " has no attribute '", attribute.name(), "'"));
      if (is_given[spec - specs.begin()])
        return invalid("attribute '", attribute.name(), "' is given twice");
      is_given[spec - specs.begin()] = true;
      LG_ASSIGN_OR_RETURN(attributes[spec - specs.begin()], read_attribute(attribute, spec->kind));
    }
    for (size_t i = 0; i < specs.size(); ++i) {
      if (!is_given[i]) return invalid(op.name, " needs the attribute '", specs[i].name, "'");
    }
    return attributes;
  }

  absl::StatusOr<Region> read_region(const proto::Region& message) const {
    const Nodes parameters = nodes_at(message.parameters()), results = nodes_at(message.results());
    LG_RETURN_IF_ERROR(first_error(joined(parameters, results)));
    ValueSet seen;
    for (const Node& parameter : parameters) {
      if (parameter.value().node->op != &kParameter || !seen.insert(parameter.value()).second) {
        return invalid("a region's parameters must be distinct nodes of the op 'parameter'");
      }
    }
    return Region{to_values(parameters), to_values(results)};
  }

  absl::Status read_node(const proto::Node& message) {
    const Op* op = find_op(message.op());
    if (op == nullptr) return unknown(str("no op is named '", message.op(), "'"));
    LG_ASSIGN_OR_RETURN(Attributes attributes, read_attributes(*op, message));
    Regions regions;
    for (const proto::Region& region : message.regions()) {
      LG_ASSIGN_OR_RETURN(regions.emplace_back(), read_region(region));
    }
    Source source;
    if (message.has_source_file() && message.source_file() < files_.size()) {
      source = {files_[message.source_file()], message.source_line()};
    }
    Node node = make_nodes(graph_, *op, nodes_at(message.operands()), std::move(attributes),
                           std::move(regions), source)[0];
    if (node.ok() && (op == &kInput || op == &kVariable))
      node = node.named(node.value().node->get<std::string>("name"));
    LG_RETURN_IF_ERROR(node.status());
    node.value().node->source = source;
    node.value().node->is_backward = message.backward();
    LG_RETURN_IF_ERROR(count_region_nodes(*node.value().node));
    if (op == &kVariable) ++variable_nodes_;
    return nodes_.try_emplace(message.id(), node.value().node).second ? absl::OkStatus()
                                                                      : invalid("its id is taken");
  }

  // Regions may share nodes, but planning visits them once for each use, which can double the work
  // at each level of nesting.
  absl::Status count_region_nodes(const NodeData& node) {
    for (const Region& region : node.regions) {
      int64_t count = 0;
      for (const NodePtr& part : topological_order(region.results))
        count += 1 + (part->regions.empty() ? 0 : nodes_within_[part.get()]);
      nodes_within_[&node] += count;
      region_nodes_ += count;
    }
    if (region_nodes_ <= kMaxRegionUses * message_.nodes_size()) return absl::OkStatus();
    return invalid("its regions use each node over ", kMaxRegionUses, " times");
  }

  absl::Status read_variable(const proto::Variable& message) {
    const Node variable = node_at(message.value()), initial = node_at(message.initial());
    LG_RETURN_IF_ERROR(first_error({variable, initial}));
    if (variable.value().node->op != &kVariable ||
        type_of(variable.value()) != type_of(initial.value()) ||
        !graph_.state().add_variable({variable.value(), initial.value(), message.trainable()})) {
      return invalid(variable, " cannot have the initial value ", initial);
    }
    return absl::OkStatus();
  }

  absl::Status read_entry(const proto::Entry& message) {
    if (graph_.has_entry(message.name()))
      return invalid("two entries are named '", message.name(), "'");
    Entry entry;
    for (const proto::Named& output : message.outputs())
      entry.outputs.emplace_back(output.name(), node_at(output.value()));
    for (const auto& update : message.updates())
      entry.updates.push_back({node_at(update.variable()), node_at(update.value())});
    if (message.has_training()) entry.mode = message.training() ? Mode::training : Mode::inference;
    graph_.add_entry(message.name(), std::move(entry));
    return absl::OkStatus();
  }

  const proto::Graph& message_;
  Graph graph_;
  absl::flat_hash_map<int64_t, NodePtr> nodes_;
  std::vector<const char*> files_;
  size_t variable_nodes_ = 0;
  NodeMap<int64_t> nodes_within_;
  int64_t region_nodes_ = 0;
};

}  // namespace

absl::StatusOr<Graph> graph_from_proto(const proto::Graph& message) {
  return Reader(message).read();
}

}  // namespace lazygrad
