// Between graphs and ONNX models.
#pragma once

#include <filesystem>

#include "lazygrad/graph/op.h"
#include "lazygrad/io/file.h"
#include "lazygrad/proto/onnx.pb.h"

namespace lazygrad::onnx {

using namespace internal::onnx;  // NOLINT(google-build-using-namespace): the messages.

inline constexpr int kNewestOpset = 23, kExportedOpset = 17;

// The graph has the entry "predict". External data is read only from within `folder`.
absl::StatusOr<Graph> import_model(const ModelProto& model, const std::filesystem::path& folder);
absl::Status export_model(const Graph& graph, std::string_view entry, ModelProto& model);
// A function of known sizes. A parameter takes the name given, and results are "result0" and so on.
absl::Status export_function(const Graph& graph, const Region& function,
                             const std::vector<std::string>& parameter_names, ModelProto& model);
bool has_translation(const NodeData& node);  // One that does not go through its expansion.

// A node's value, if it needs no input and nothing in it has more elements than that. Variables
// count as their initial values.
absl::StatusOr<Tensor> known_value(const Node& node, int64_t max_elements = 1 << 16);

absl::StatusOr<DType> dtype_from_code(int64_t code);
int32_t code_of(DType dtype);
void write_tensor(const Tensor& tensor, TensorProto& out);

// Keeps each external file that it has opened.
class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path folder) : folder_(std::move(folder)) {}
  absl::StatusOr<Tensor> read(const TensorProto& message);

 private:
  absl::StatusOr<std::string_view> external_bytes(const TensorProto& message);

  std::filesystem::path folder_;
  std::map<std::string, Bytes> files_;
};

}  // namespace lazygrad::onnx
