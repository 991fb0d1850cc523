// Writes valid files of each format into a folder of its own, for the fuzzer to start from.
#include <fstream>

#include "lazygrad/graph/status.h"
#include "lazygrad/tools/selftest/samples.h"

using namespace lazygrad;  // NOLINT(google-build-using-namespace)

int main(int /*argc*/, char** argv) {
  const auto path = [&](const std::string& name, const std::string& format) {
    std::filesystem::create_directories(std::filesystem::path(argv[1]) / format);
    return std::filesystem::path(argv[1]) / format / (name + "." + format);
  };
  for (const Sample& sample : op_samples()) {
    const Graph graph;
    Entry entry;
    for (const Node& y : sample.build(sample.add_inputs(graph, DType::f32)))
      entry.outputs.emplace_back(str("y", entry.outputs.size()), y);
    graph.add_entry("predict", entry);
    export_onnx(graph, "predict", path(sample.name, "onnx")).IgnoreError();
    for (const char* format : {"lgraph", "txtpb"})
      save_graph(graph, path(sample.name, format)).IgnoreError();
    std::filesystem::resize_file(path(sample.name, "lgraph"),
                                 file_size(path(sample.name, "lgraph")) - 9);
  }
  for (int code = 0; code < kDTypeCount; ++code) {
    const Tensor matrix = random_tensor({3, 2}, code, static_cast<DType>(code), 0, 9);
    for (const char* format : {"npy", "idx", "csv"})
      save_tensor(matrix, path(str(code), format)).IgnoreError();
    for (const char* format : {"npz", "safetensors"})
      save_tensors({{"a", matrix}, {"b", Tensor::scalar(1.5)}}, path(str(code), format))
          .IgnoreError();
  }
  std::ofstream(path("typed", "csv"))
      << "\xEF\xBB\xBF"
         "Title\r\n\r\nname;size\r\n\"a \"\"b\"\"\";1.234,5\r\nc;NA\r\n";
}
