// Between graphs and their messages.
#pragma once

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/proto/graph.pb.h"

namespace lazygrad {

namespace proto = internal::proto;

inline constexpr uint32_t kFormatVersion = 1;

// Text files list a tensor's values, and binary ones hold its bytes.
absl::Status graph_to_proto(const Graph& graph, bool for_text, proto::Graph& message);
absl::StatusOr<Graph> graph_from_proto(const proto::Graph& message);

// Protobuf's text form, from and to the binary one.
std::string wire_to_text(const std::string& wire);
absl::StatusOr<std::string> text_to_wire(std::string_view text);

}  // namespace lazygrad
