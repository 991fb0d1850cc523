// The generated messages are lite and have no text form, so this reads the schema into a pool of
// its own.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "lazygrad/graph/status.h"
#include "lazygrad/io/graph_proto.h"
#include "lazygrad/proto/graph_schema.h"

namespace lazygrad {
namespace {

namespace pb = google::protobuf;

class DynamicGraph {
 public:
  DynamicGraph() {
    pb::FileDescriptorSet schema;
    schema.ParseFromArray(kGraphSchema, sizeof(kGraphSchema));
    message =
        factory_.GetPrototype(pool_.BuildFile(schema.file(0))->FindMessageTypeByName("Graph"))
            ->New(&arena_);
  }

  pb::Message* message = nullptr;

 private:
  pb::LogSilencer silencer_;  // It would print about names that are not UTF-8.
  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
  pb::Arena arena_;
};

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    status.Update(invalid("line ", line + 1, ", column ", column + 1, ": ", message));
  }
  absl::Status status;
};

}  // namespace

std::string wire_to_text(const std::string& wire) {
  const DynamicGraph graph;
  graph.message->ParseFromString(wire);
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintToString(*graph.message, &text);
  return "# proto-file: graph.proto\n# proto-message: lazygrad.proto.Graph\n" + text;
}

absl::StatusOr<std::string> text_to_wire(std::string_view text) {
  constexpr int kMaxDepth = 100;
  const DynamicGraph graph;
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxDepth);
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&input, graph.message))
    error.status.Update(invalid("it is not a graph in text form"));
  LG_RETURN_IF_ERROR(error.status);
  return graph.message->SerializeAsString();
}

}  // namespace lazygrad
