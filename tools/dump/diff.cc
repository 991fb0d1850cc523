// How two graphs differ, in structure and in values. Source lines do not count.
#include <cmath>
#include <ostream>

#include "absl/hash/hash.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/raw_tensor.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

constexpr size_t kNodesShown = 20;

// For each node, a hash of the node alone, and one of all that it is computed from.
class Fingerprints {
 public:
  explicit Fingerprints(const GraphView& view) {
    Values roots;
    for (const NodePtr& node : view.nodes) roots.push_back({node});
    const std::vector<NodePtr> order = topological_order_with_regions(roots);
    for (const NodePtr& node : order) {
      for (const Region& region : node->regions) {
        for (size_t i = 0; i < region.parameters.size(); ++i)
          own[region.parameters[i].node.get()] = i;
      }
    }
    for (const NodePtr& node : order) {
      size_t& alone = own[node.get()];
      alone = absl::HashOf(alone, std::string(node->op->name), str(node->results[0]),
                           exact(node->attributes));
      size_t all = alone;
      Values used = node->operands;
      for (const Region& region : node->regions) used = joined(std::move(used), region.results);
      for (const Value& value : used) all = absl::HashOf(all, of(value));
      whole_[node.get()] = all;
    }
  }

  size_t of(const Value& value) const {
    return absl::HashOf(whole_.at(value.node.get()), value.index);
  }

  NodeMap<size_t> own;

 private:
  static std::string exact(const Attributes& attributes) {
    const auto text = []<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Tensor>) {
        return std::string(bytes_of(value));
      } else if constexpr (std::is_same_v<T, Ints>) {
        return str(Shape(value));
      } else {
        return str(std::hexfloat, value);
      }
    };
    std::string all;
    for (const Attribute& attribute : attributes) all += std::visit(text, attribute) + '\0';
    return all;
  }

  NodeMap<size_t> whole_;
};

// What there is to compare, by a description such as "entry train: output loss".
using Facts = std::map<std::string, std::string>;

Facts facts_of(const GraphView& view, const Fingerprints& prints) {
  Facts facts = {{"seed", str(view.contents.seed)},
                 {"default dtype", str(view.contents.default_dtype)}};
  for (const auto& [key, value] : view.contents.metadata) facts["metadata " + key] = value;
  for (const auto& [entry, count] : view.contents.run_counts)
    facts["random state of " + (entry.empty() ? "eval" : entry)] = str(count);
  for (const StoredVariable& variable : view.contents.variables) {
    facts["variable " + view.names.at(variable.value)] =
        str(type_of(variable.value), variable.trainable ? "" : ", not trained");
  }
  for (const auto& [value, name] : view.names) {
    if (!view.items.contains(value.node.get()) || value.node->is("variable")) continue;
    facts[str(value.node->is("input") ? "input " : "node ", name)] =
        value.node->is("input") ? str(type_of(value)) : str('#', prints.of(value));
  }
  for (const auto& [name, entry] : view.contents.entries) {
    facts["entry " + name] =
        !entry->mode ? "any mode" : (*entry->mode == Mode::training ? "training" : "inference");
    for (const auto& [output, value] : entry->outputs)
      facts[str("entry ", name, ": output ", output)] = str('#', prints.of(value));
    for (const auto& [variable, value] : entry->updates)
      facts[str("entry ", name, ": update ", view.names.at(variable))] = str('#', prints.of(value));
  }
  return facts;
}

void diff_facts(const Facts& before, const Facts& after, std::ostream& out) {
  constexpr size_t kShown = 40;
  for (const auto& [what, old] : before) {
    const auto now = after.find(what);
    if (now == after.end()) {
      out << "- " << escaped(what) << '\n';
    } else if (now->second != old) {
      const std::string change =
          old.starts_with('#') ? "computed differently"
                               : old.substr(0, kShown) + " -> " + now->second.substr(0, kShown);
      out << "~ " << escaped(str(what, ": ", change)) << '\n';
    }
  }
  for (const auto& [what, value] : after) {
    if (!before.contains(what)) out << "+ " << escaped(what) << '\n';
  }
}

// The nodes of `view` that have no like in the other graph.
void list_unmatched(char sign, const GraphView& view, const Fingerprints& own,
                    const GraphView& other_view, const Fingerprints& other, std::ostream& out) {
  absl::flat_hash_map<size_t, int64_t> spare;
  for (const NodePtr& node : other_view.nodes) ++spare[other.own.at(node.get())];
  size_t count = 0;
  for (const NodePtr& node : view.nodes) {
    if (--spare[own.own.at(node.get())] >= 0 || ++count > kNodesShown) continue;
    out << sign << ' ' << view.label({node}) << " = " << node->op->name << '('
        << view.attributes(*node) << ") : "
        << escaped(str(node->results[0], node->source.file != nullptr ? "  # " : "", node->source))
        << '\n';
  }
  if (count > kNodesShown) out << sign << " and " << count - kNodesShown << " more nodes\n";
}

void diff_values(const Tensors& before, const Tensors& after, std::ostream& out) {
  for (const auto& [name, old] : before) {
    const Tensor* now = after.find(name);
    if (now == nullptr || now->shape() != old.shape() || now->dtype() != old.dtype() ||
        bytes_of(*now) == bytes_of(old))
      continue;
    const std::vector<double> a = old.to_vector<double>(), b = now->to_vector<double>();
    int64_t changed = 0;
    double most = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      ++changed;
      most = std::isnan(a[i] - b[i]) ? NAN : std::max(most, std::abs(a[i] - b[i]));
    }
    out << "~ variable " << escaped(name) << ": " << changed << " of " << a.size()
        << " values differ, by at most " << most << '\n';
  }
}

}  // namespace

absl::StatusOr<bool> write_diff(const GraphView& before, const GraphView& after,
                                std::ostream& out) {
  LG_ASSIGN_OR_RETURN(const Tensors old_values, variables_of(before));
  LG_ASSIGN_OR_RETURN(const Tensors new_values, variables_of(after));
  const Fingerprints old_prints(before), new_prints(after);
  std::ostringstream report;
  diff_facts(facts_of(before, old_prints), facts_of(after, new_prints), report);
  if (report.tellp() > 0) {
    list_unmatched('-', before, old_prints, after, new_prints, report);
    list_unmatched('+', after, new_prints, before, old_prints, report);
  }
  diff_values(old_values, new_values, report);
  out << report.view();
  return report.tellp() > 0;
}

}  // namespace lazygrad
