// The graph for Graphviz, and as the picture that Graphviz makes of that.
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

// Graphviz takes minutes over more than this.
constexpr size_t kMaxBoxes = 600, kMaxArrows = 1200;
constexpr std::array<const char*, 3> kRoleFills = {"#dbeafe", "#fee2e2", "#dcfce7"};

std::string quoted(const std::string& text) {
  return '"' +
         absl::StrReplaceAll(text,
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}}) +
         '"';
}

struct Picture {
  struct Box {
    std::string label, layer;
    Role role;
    bool is_leaf = false;
  };
  std::vector<Box> boxes;
  std::set<std::pair<size_t, size_t>> arrows;
  NodeMap<size_t> box_of;

  bool is_drawable() const { return boxes.size() <= kMaxBoxes && arrows.size() <= kMaxArrows; }

  void connect(const GraphView& view) {
    for (const NodePtr& node : view.nodes) {
      for (const Value& operand : node->operands) {
        const auto from = box_of.find(operand.node.get());
        if (from != box_of.end() && from->second != box_of[node.get()])
          arrows.emplace(from->second, box_of[node.get()]);
      }
    }
  }
};

// Scalars and the like would be half of the boxes, and tell the least.
bool is_clutter(const NodeData& node) {
  return node.operands.empty() && node.shape().rank() == 0 && !node.is("input") &&
         !node.is("variable");
}

Picture node_by_node(const GraphView& view) {
  Picture picture;
  for (const NodePtr& node : view.nodes) {
    if (is_clutter(*node)) continue;
    const std::string name = view.label({node}),
                      title = view.names.contains(Value{node}) ? name : std::string(node->op->name);
    const GraphView::Item& item = view.item(*node);
    picture.box_of[node.get()] = picture.boxes.size();
    picture.boxes.push_back({title + "\n" + escaped(str(node->results[0])), item.layer, item.role,
                             node->operands.empty()});
  }
  picture.connect(view);
  for (const auto& [name, entry] : view.contents.entries) {
    for (const auto& [output, value] : entry->outputs) {
      if (picture.box_of.contains(value.node.get()))
        picture.arrows.emplace(picture.box_of[value.node.get()], picture.boxes.size());
      picture.boxes.push_back(
          {escaped(str(name, ": ", output)), "", view.item(*value.node).role, true});
    }
  }
  return picture;
}

// A box for each role in each layer, or if `stretches` is set, in each of that many runs of nodes.
Picture folded(const GraphView& view, size_t stretches) {
  Picture picture;
  std::map<std::pair<std::string, Role>, size_t> groups;
  Ints counts;
  for (size_t i = 0; i < view.nodes.size(); ++i) {
    const GraphView::Item& item = view.item(*view.nodes[i]);
    const std::string name =
        stretches == 0 ? escaped(item.layer) : str("part ", i * stretches / view.nodes.size() + 1);
    const auto [group, is_new] = groups.try_emplace({name, item.role}, groups.size());
    if (is_new)
      picture.boxes.push_back(
          {str(name, name.empty() ? "" : "\n", kRoleNames[static_cast<int>(item.role)]), "",
           item.role});
    counts.resize(groups.size());
    ++counts[picture.box_of[view.nodes[i].get()] = group->second];
  }
  for (size_t i = 0; i < counts.size(); ++i)
    picture.boxes[i].label += str(", ", counts[i], " nodes");
  picture.connect(view);
  return picture;
}

void write_picture(const Picture& picture, std::ostream& out) {
  out << "digraph lazygrad {\n  graph [fontname=Helvetica, fontsize=12, style=rounded, "
         "color=gray60, ranksep=0.3, newrank=true];\n"
         "  node [fontname=Helvetica, fontsize=10, shape=box, style=filled, color=gray40, "
         "height=0.3];\n"
         "  edge [color=gray40, arrowsize=0.6];\n";
  std::map<std::string, std::vector<size_t>> layers;
  for (size_t i = 0; i < picture.boxes.size(); ++i) layers[picture.boxes[i].layer].push_back(i);
  for (const auto& [layer, members] : layers) {
    if (!layer.empty())
      out << "  subgraph cluster_" << members[0] << " {\n    label=" << quoted(escaped(layer))
          << ";\n";
    for (const size_t i : members) {
      const Picture::Box& box = picture.boxes[i];
      out << (layer.empty() ? "  n" : "    n") << i << " [label=" << quoted(box.label)
          << ", fillcolor=\"" << kRoleFills[static_cast<int>(box.role)]
          << (box.is_leaf ? "\", style=\"filled,rounded\"];\n" : "\"];\n");
    }
    if (!layer.empty()) out << "  }\n";
  }
  for (const auto& [from, to] : picture.arrows) out << "  n" << from << " -> n" << to << ";\n";
  out << "}\n";
}

}  // namespace

void write_dot(const GraphView& view, std::ostream& out) {
  Picture picture = node_by_node(view);
  if (!picture.is_drawable()) picture = folded(view, 0);
  for (size_t stretches = 64; !picture.is_drawable(); stretches /= 2)
    picture = folded(view, stretches);
  write_picture(picture, out);
}

absl::Status write_svg(const GraphView& view, std::ostream& out) {
  // Files in memory, where pipes could fill up while each side waits for the other.
  const int input = memfd_create("dot", MFD_CLOEXEC), output = memfd_create("svg", MFD_CLOEXEC);
  const auto path_of = [](int descriptor) { return str("/proc/self/fd/", descriptor); };
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup closer = [&] {
    posix_spawn_file_actions_destroy(&actions);
    close(input);
    close(output);
  };
  if (std::ofstream file(path_of(input)); file) write_dot(view, file);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  std::string program = "dot", format = "-Tsvg";
  char* const arguments[] = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments, environ);
      error != 0) {
    return absl::ErrnoToStatus(error, "svg needs Graphviz's dot, which did not start");
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    return absl::InternalError("Graphviz's dot failed");
  out << std::ifstream(path_of(output)).rdbuf();
  return absl::OkStatus();
}

}  // namespace lazygrad
