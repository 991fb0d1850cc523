#include "lazygrad/io/graph_file.h"

#include <xxhash.h>

#include <bit>
#include <cstring>

#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/file.h"
#include "lazygrad/io/graph_proto.h"
#include "lazygrad/io/onnx/model.h"
#include "lazygrad/io/text.h"

namespace lazygrad {
namespace {

static_assert(std::endian::native == std::endian::little,
              "files hold tensors as they lie in memory");

constexpr int64_t kMaxBytes = INT32_MAX - 16;  // Protobuf's limit, less the checksum.
constexpr char kChecksumTag = proto::Graph::kChecksumFieldNumber << 3 | 1;
constexpr size_t kChecksumBytes = 9;

// Protobuf parses a file that is cut between two fields, so the checksum comes last.
std::string checksum_field(std::string_view bytes) {
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  std::string field(kChecksumBytes, kChecksumTag);
  std::memcpy(&field[1], &hash, sizeof(hash));
  return field;
}

absl::Status check_size(int64_t bytes) {
  if (bytes <= kMaxBytes) return absl::OkStatus();
  return absl::OutOfRangeError(str("the graph needs ", bytes,
                                   " bytes, and a graph file holds at most 2 GiB; save "
                                   "Session::variables with save_tensors, as .safetensors"));
}

absl::StatusOr<bool> is_text_format(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  if (extension == ".lgraph" || extension == ".txtpb") return extension == ".txtpb";
  return invalid(
      "a graph file's name must end in .lgraph or .txtpb, or .onnx to load or export it");
}

int64_t constant_bytes(const Values& roots) {
  int64_t bytes = 0;
  for (const NodePtr& node : topological_order_with_regions(roots)) {
    if (node->op == &kConstant) bytes += node->results[0].byte_size();
  }
  return bytes;
}

absl::StatusOr<std::string> to_wire(const Graph& graph, bool for_text) {
  LG_RETURN_IF_ERROR(check_size(constant_bytes(graph.state().contents().roots())));
  google::protobuf::Arena arena;
  proto::Graph& message = *google::protobuf::Arena::CreateMessage<proto::Graph>(&arena);
  LG_RETURN_IF_ERROR(graph_to_proto(graph, for_text, message));
  LG_RETURN_IF_ERROR(check_size(static_cast<int64_t>(message.ByteSizeLong())));
  return message.SerializeAsString();
}

absl::Status save(const Graph& graph, const std::filesystem::path& path) {
  LG_ASSIGN_OR_RETURN(const bool is_text, is_text_format(path));
  if (is_text) {
    LG_ASSIGN_OR_RETURN(const std::string text, graph_as_text(graph));
    return write_file(path, text);
  }
  LG_ASSIGN_OR_RETURN(const std::string wire, to_wire(graph, false));
  const std::string checksum = checksum_field(wire);
  return write_file(path, std::array<std::string_view, 2>{wire, checksum});
}

absl::StatusOr<Graph> load_onnx(const std::filesystem::path& path) {
  LG_ASSIGN_OR_RETURN(const Bytes file, read_file(path));
  onnx::ModelProto model;
  if (file.size > INT32_MAX || !model.ParseFromArray(file.data(), static_cast<int>(file.size))) {
    return absl::DataLossError("it is not an ONNX model, or is cut short");
  }
  return onnx::import_model(model, path.parent_path() / ".");
}

absl::Status save_onnx(const Graph& graph, std::string_view entry,
                       const std::filesystem::path& path) {
  onnx::ModelProto model;
  LG_RETURN_IF_ERROR(onnx::export_model(graph, entry, model));
  LG_RETURN_IF_ERROR(check_size(static_cast<int64_t>(model.ByteSizeLong())));
  return write_file(path, model.SerializeAsString());
}

absl::StatusOr<Graph> load(const std::filesystem::path& path) {
  if (is_onnx_file(path)) return load_onnx(path);
  LG_ASSIGN_OR_RETURN(const bool is_text, is_text_format(path));
  LG_ASSIGN_OR_RETURN(const Bytes file, read_file(path));
  std::string_view wire = file.view();
  if (wire.size() > INT32_MAX) return invalid("it is larger than a graph file can be, 2 GiB");
  std::string converted;
  if (is_text) {
    LG_ASSIGN_OR_RETURN(const std::string_view text, as_utf8(wire, converted));
    LG_ASSIGN_OR_RETURN(converted, text_to_wire(text));
    wire = converted;
  } else if (wire.size() < kChecksumBytes ||
             !wire.ends_with(checksum_field(wire.substr(0, wire.size() - kChecksumBytes)))) {
    return absl::DataLossError(
        "its checksum is wrong: it is damaged, cut short, or not a lazygrad graph");
  }
  google::protobuf::Arena arena;
  proto::Graph& message = *google::protobuf::Arena::CreateMessage<proto::Graph>(&arena);
  if (!message.ParseFromArray(wire.data(), static_cast<int>(wire.size())))
    return absl::DataLossError("it is not a lazygrad graph");
  return graph_from_proto(message);
}

}  // namespace

absl::StatusOr<std::string> graph_as_text(const Graph& graph) {
  LG_ASSIGN_OR_RETURN(const std::string wire, to_wire(graph, true));
  std::string text = wire_to_text(wire);
  LG_RETURN_IF_ERROR(check_size(std::ssize(text)));
  return text;
}

bool is_onnx_file(const std::filesystem::path& path) { return extension_of(path) == ".onnx"; }

bool is_graph_file(const std::filesystem::path& path) {
  return is_onnx_file(path) || is_text_format(path).ok();
}

absl::Status export_onnx(const Graph& graph, std::string_view entry,
                         const std::filesystem::path& path) {
  return in_context(path.string(), save_onnx(graph, entry, path));
}

absl::Status check_can_save(const Graph& graph, const std::filesystem::path& path) {
  GraphContents contents = graph.state().contents();
  int64_t bytes = 0;
  for (StoredVariable& variable : contents.variables) {
    bytes += type_of(variable.value).byte_size();
    variable.initial = variable.value;
  }
  absl::Status status = is_text_format(path).status();
  status.Update(check_size(bytes + constant_bytes(contents.roots())));
  if (status.ok())
    status = replace_file(path,
                          [](int, const std::filesystem::path&) { return absl::CancelledError(); });
  return absl::IsCancelled(status) ? absl::OkStatus() : in_context(path.string(), status);
}

absl::Status save_graph(const Graph& graph, const std::filesystem::path& path) {
  return in_context(path.string(), save(graph, path));
}

absl::StatusOr<Graph> load_graph(const std::filesystem::path& path) {
  return in_context(path.string(), load(path));
}

}  // namespace lazygrad
