#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/graph_proto.h"

namespace lazygrad {
namespace {

void write_dim(const Dim& dim, proto::Dim& out) {
  for (const auto& [factors, coefficient] : dim.terms()) {
    if (factors.empty()) {
      out.set_size(coefficient);
      continue;
    }
    proto::Dim::Term& term = *out.add_terms();
    if (coefficient != 1) term.set_coefficient(coefficient);
    for (const auto& [text, quotient] : factors) {
      if (quotient.empty()) {
        term.add_names(text);
      } else {
        proto::Dim::Quotient& fraction = *term.add_quotients();
        write_dim(quotient[0], *fraction.mutable_numerator());
        write_dim(quotient[1], *fraction.mutable_denominator());
      }
    }
  }
}

void write_tensor(const Tensor& tensor, bool for_text, proto::Tensor& out) {
  out.set_dtype(std::string(name_of(tensor.dtype())));
  for (const int64_t size : tensor.shape().sizes()) out.add_sizes(size);
  if (!for_text) {
    out.set_data(tensor.bytes(), tensor.byte_size());
  } else if (is_float(tensor.dtype())) {
    for (const double value : tensor.to_vector<double>()) out.add_reals(value);
  } else {
    for (const int64_t value : tensor.to_vector<int64_t>()) out.add_integers(value);
  }
}

void write_attribute(const Attribute& attribute, bool for_text, proto::Attribute& out) {
  switch (static_cast<Kind>(attribute.index())) {
    case Kind::integer:
      return out.set_integer(std::get<int64_t>(attribute));
    case Kind::real:
      return out.set_real(std::get<double>(attribute));
    case Kind::text:
      return out.set_text(std::get<std::string>(attribute));
    case Kind::integers: {
      const Ints& values = std::get<Ints>(attribute);
      return out.mutable_integers()->mutable_values()->Add(values.begin(), values.end());
    }
    case Kind::dim:
      return write_dim(std::get<Dim>(attribute), *out.mutable_dim());
    case Kind::shape: {
      proto::Shape& shape = *out.mutable_shape();
      for (const Dim& dim : std::get<Shape>(attribute).dims()) write_dim(dim, *shape.add_dims());
      return;
    }
    case Kind::dtype:
      return out.set_dtype(std::string(name_of(std::get<DType>(attribute))));
    case Kind::tensor:
      return write_tensor(std::get<Tensor>(attribute), for_text, *out.mutable_tensor());
  }
}

class Writer {
 public:
  Writer(proto::Graph& out, bool for_text) : out_(out), for_text_(for_text) {}

  void write(const GraphContents& contents) {
    out_.set_format_version(kFormatVersion);
    out_.set_default_dtype(std::string(name_of(contents.default_dtype)));
    out_.set_seed(contents.seed);
    out_.set_next_stream(contents.next_stream);
    for (const auto& [key, value] : contents.metadata) {
      proto::Metadata& item = *out_.add_metadata();
      item.set_key(key);
      item.set_value(value);
    }
    for (const NodePtr& node : topological_order_with_regions(contents.roots())) write_node(*node);
    for (const StoredVariable& variable : contents.variables) {
      proto::Variable& item = *out_.add_variables();
      refer(variable.value, item.mutable_value());
      refer(variable.initial, item.mutable_initial());
      item.set_trainable(variable.trainable);
    }
    for (const auto& [name, value] : contents.named) write_named(name, value, *out_.add_names());
    for (const auto& [name, entry] : contents.entries) write_entry(name, *entry);
    for (const auto& [entry, count] : contents.run_counts) {
      proto::RunCount& item = *out_.add_run_counts();
      item.set_entry(entry);
      item.set_count(count);
    }
  }

 private:
  void refer(const Value& value, proto::Value* out) {
    out->set_node(ids_[value.node.get()]);
    if (value.index != 0) out->set_result(value.index);
  }

  void write_named(const std::string& name, const Value& value, proto::Named& out) {
    out.set_name(name);
    refer(value, out.mutable_value());
  }

  void write_node(const NodeData& node) {
    ids_[&node] = out_.nodes_size();
    proto::Node& out = *out_.add_nodes();
    out.set_id(ids_[&node]);
    out.set_op(node.op->name.data(), node.op->name.size());
    for (const Value& operand : node.operands) refer(operand, out.add_operands());
    for (size_t i = 0; i < node.attributes.size(); ++i) {
      proto::Attribute& attribute = *out.add_attributes();
      attribute.set_name(std::string(node.op->attributes[i].name));
      write_attribute(node.attributes[i], for_text_, attribute);
    }
    for (const Region& region : node.regions) {
      proto::Region& item = *out.add_regions();
      for (const Value& parameter : region.parameters) refer(parameter, item.add_parameters());
      for (const Value& result : region.results) refer(result, item.add_results());
    }
    if (node.source.file != nullptr) {
      const auto [file, is_new] = files_.try_emplace(node.source.base_name(), files_.size());
      if (is_new) out_.add_source_files(std::string(file->first));
      out.set_source_file(file->second);
      out.set_source_line(node.source.line);
    }
    if (node.is_backward) out.set_backward(true);
  }

  void write_entry(const std::string& name, const StoredEntry& entry) {
    proto::Entry& out = *out_.add_entries();
    out.set_name(name);
    for (const auto& [output, value] : entry.outputs)
      write_named(output, value, *out.add_outputs());
    for (const auto& [variable, value] : entry.updates) {
      proto::Entry::Update& update = *out.add_updates();
      refer(variable, update.mutable_variable());
      refer(value, update.mutable_value());
    }
    if (entry.mode) out.set_training(*entry.mode == Mode::training);
  }

  proto::Graph& out_;
  bool for_text_;
  NodeMap<int64_t> ids_;
  std::map<std::string_view, uint32_t> files_;
};

}  // namespace

absl::Status graph_to_proto(const Graph& graph, bool for_text, proto::Graph& message) {
  LG_RETURN_IF_ERROR(graph.status());
  LG_RETURN_IF_ERROR(graph.state().require_untrained("Session::save"));
  Writer(message, for_text).write(graph.state().contents());
  return absl::OkStatus();
}

}  // namespace lazygrad
