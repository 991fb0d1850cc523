#include "lazygrad/tools/dump/dump.h"

#include "lazygrad/io/file.h"
#include "lazygrad/io/graph_file.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

absl::Status write_plan(const Graph& graph, const DumpOptions& options, std::ostream& out) {
  LG_ASSIGN_OR_RETURN(const Sizes sizes, complete_sizes(graph, options.sizes, 1));
  LG_ASSIGN_OR_RETURN(const Session session, Session::create(graph, options.session));
  LG_ASSIGN_OR_RETURN(const std::string plan, session.describe_plan(options.entry, sizes));
  out << "entry " << escaped(options.entry);
  for (const auto& [name, size] : sizes) out << ", " << escaped(name) << " = " << size;
  out << '\n' << plan;
  return absl::OkStatus();
}

absl::Status write_format(const Graph& graph, const DumpOptions& options, std::ostream& out) {
  if (options.plan) return write_plan(graph, options, out);
  if (options.format == "txtpb") {
    if (!options.entry.empty()) LG_RETURN_IF_ERROR(keep_only_entry(graph, options.entry));
    LG_ASSIGN_OR_RETURN(const std::string text, graph_as_text(graph));
    out << text;
    return absl::OkStatus();
  }
  LG_ASSIGN_OR_RETURN(const GraphView view, GraphView::of(graph, options.entry));
  if (options.format == "stats") return write_stats(view, options.sizes, out);
  if (options.format == "svg") return write_svg(view, out);
  if (options.format == "text") write_text(view, options.colour, out);
  if (options.format == "dot") write_dot(view, out);
  if (options.format == "html") write_html(view, out);
  if (options.format == "json") write_json(view, out);
  return absl::OkStatus();
}

absl::StatusOr<bool> dump_to(const DumpOptions& options, std::ostream& out) {
  LG_ASSIGN_OR_RETURN(const Graph graph, load_graph(options.file));
  if (options.other.empty()) {
    LG_RETURN_IF_ERROR(write_format(graph, options, out));
    return false;
  }
  LG_ASSIGN_OR_RETURN(const Graph other, load_graph(options.other));
  LG_ASSIGN_OR_RETURN(const GraphView before, GraphView::of(graph, options.entry));
  LG_ASSIGN_OR_RETURN(const GraphView after, GraphView::of(other, options.entry));
  return write_diff(before, after, out);
}

}  // namespace

std::vector<std::string> dump_formats() {
  return {"text", "stats", "dot", "svg", "html", "json", "txtpb"};
}

absl::StatusOr<bool> dump(const DumpOptions& options, std::ostream& out) {
  if (options.output.empty()) return dump_to(options, out);
  std::error_code ignored;
  for (const std::filesystem::path& input : {options.file, options.other}) {
    if (std::filesystem::equivalent(input, options.output, ignored))
      return invalid("the output would replace ", input.string());
  }
  std::ostringstream buffer;
  LG_ASSIGN_OR_RETURN(const bool differs, dump_to(options, buffer));
  LG_RETURN_IF_ERROR(
      in_context(options.output.string(), write_file(options.output, buffer.view())));
  return differs;
}

}  // namespace lazygrad
