// Graphs in files. The extension picks the format: .lgraph is binary, and .txtpb is text.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "lazygrad/graph/graph.h"

namespace lazygrad {

// Replaces the file in one step. Once a session has changed the variables, use Session::save.
absl::Status save_graph(const Graph& graph, const std::filesystem::path& path);
// Also .onnx, which gets the entry "predict".
absl::StatusOr<Graph> load_graph(const std::filesystem::path& path);
// An entry that infers, with its named sizes. For trained values, pass Session::snapshot().
absl::Status export_onnx(const Graph& graph, std::string_view entry,
                         const std::filesystem::path& path);

bool is_graph_file(const std::filesystem::path& path);  // These two go by its name.
bool is_onnx_file(const std::filesystem::path& path);
// Whether a graph with these variables could be saved there, without writing it.
absl::Status check_can_save(const Graph& graph, const std::filesystem::path& path);
absl::StatusOr<std::string> graph_as_text(const Graph& graph);  // What a .txtpb file holds.

}  // namespace lazygrad
