// The graph as a program: a line for each node.
#include <ostream>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

class TextWriter {
 public:
  TextWriter(const GraphView& view, bool colour, std::ostream& out)
      : view_(view), colour_(colour), out_(out) {}

  void write() {
    for (const auto& [key, value] : view_.contents.metadata) {
      out_ << painted(kFaint, escaped(str("# ", key, ": ", value.substr(0, kMetadataShown),
                                          value.size() > kMetadataShown ? "..." : "")))
           << '\n';
    }
    for (const NodePtr& node : view_.nodes) write_node(node, "");
    for (const auto& [name, entry] : view_.contents.entries) {
      out_ << '\n' << painted(kBold, "entry " + escaped(name));
      if (entry->mode) out_ << (*entry->mode == Mode::training ? " (training)" : " (inference)");
      out_ << '\n';
      for (const auto& [output, value] : entry->outputs)
        out_ << "  output " << escaped(output) << " = " << view_.label(value) << '\n';
      for (const auto& [variable, value] : entry->updates)
        out_ << "  update " << view_.label(variable) << " = " << view_.label(value) << '\n';
    }
  }

 private:
  static constexpr size_t kMetadataShown = 80;
  static constexpr const char *kBold = "1", *kFaint = "2";
  static constexpr std::array<const char*, 3> kRoleColours = {"34", "31", "32"};

  std::string painted(const char* code, const std::string& text) const {
    return colour_ ? str("\x1b[", code, "m", text, "\x1b[0m") : text;
  }

  std::string labels(const Values& values) const {
    std::string text;
    for (const Value& value : values)
      text.append(text.empty() ? "" : ", ").append(view_.label(value));
    return text;
  }

  void write_node(const NodePtr& node, const std::string& indent) {
    const Role role = view_.item(*node).role;
    const std::string operands = labels(node->operands), attributes = view_.attributes(*node);
    out_ << indent << labels(results_of(node)) << " = "
         << painted(kRoleColours[static_cast<int>(role)], std::string(node->op->name));
    if (!operands.empty() || !attributes.empty()) {
      out_ << '(' << operands << (operands.empty() || attributes.empty() ? "" : ", ") << attributes
           << ')';
    }
    for (const char* separator = " : "; const Type& type : node->results)
      out_ << std::exchange(separator, ", ") << escaped(str(type));
    std::string note = escaped(str(node->source));
    if (role == Role::gradient) note += note.empty() ? "gradient" : ", gradient";
    out_ << (note.empty() ? "" : painted(kFaint, "  # " + note)) << '\n';
    for (const Region& region : node->regions) {
      out_ << indent << "  (" << labels(region.parameters) << ") {\n";
      for (const NodePtr& inner : topological_order(region.results))
        write_node(inner, indent + "    ");
      out_ << indent << "    return " << labels(region.results) << '\n' << indent << "  }\n";
    }
  }

  const GraphView& view_;
  bool colour_;
  std::ostream& out_;
};

}  // namespace

void write_text(const GraphView& view, bool colour, std::ostream& out) {
  TextWriter(view, colour, out).write();
}

}  // namespace lazygrad
