// libFuzzer's target: reads its input as a file whose extension is $FORMAT, and runs what loads.
#include <unistd.h>
#include <xxhash.h>

#include <fstream>

#include "lazygrad/graph/status.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/lazygrad.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/runtime/flops.h"

namespace lazygrad {
namespace {

// A file may ask for any amount of work, which is no fault.
bool is_small(const Graph& graph, const Sizes& sizes) {
  const Values roots = graph.state().contents().roots();
  const FlopCounter counter{graph, sizes};
  const auto is_large = [&](const NodePtr& node) {
    return std::ranges::any_of(node->results,
                               [&](const Type& y) { return counter.elements(y.shape) > 1e4; });
  };
  return std::ranges::none_of(topological_order_with_regions(roots), is_large) &&
         counter.of_all(roots) < 1e6;
}

absl::Status run_entries(const std::filesystem::path& path) {
  LG_ASSIGN_OR_RETURN(const Graph graph, load_graph(path));
  LG_ASSIGN_OR_RETURN(const Sizes sizes, complete_sizes(graph, {}, 2));
  if (!is_small(graph, sizes)) return absl::OkStatus();
  LG_ASSIGN_OR_RETURN(Session session,
                      Session::create(graph, {.threads = 1, .memory_limit_bytes = 1 << 26}));
  for (const std::string& entry : graph.entry_names()) {
    Tensors feeds;
    for (const NodePtr& input : inputs_of(**graph.state().find_entry(entry)))
      feeds.set(input->get<std::string>("name"),
                Tensor::zeros(input->shape().substitute(sizes), input->dtype()));
    session.run(entry, feeds).IgnoreError();
  }
  return absl::OkStatus();
}

void read(std::string bytes) {
  static const std::filesystem::path path =
      std::filesystem::temp_directory_path() / str("fuzz", getpid(), ".", std::getenv("FORMAT"));
  if (path.extension() == ".lgraph") {  // The seeds have no checksum, so that it is always right.
    const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
    bytes.append("\x79").append(reinterpret_cast<const char*>(&hash), sizeof(hash));
  }
  std::ofstream(path, std::ios::binary) << bytes;
  if (is_graph_file(path)) return run_entries(path).IgnoreError();
  if (path.extension() == ".csv") load_table(path).IgnoreError();
  holds_named_tensors(path) ? load_tensors(path).IgnoreError() : load_tensor(path).IgnoreError();
}

}  // namespace
}  // namespace lazygrad

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lazygrad::read({data, size});
  return 0;
}
