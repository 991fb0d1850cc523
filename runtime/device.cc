#include "lazygrad/runtime/device.h"

#include "absl/strings/cord.h"

namespace lazygrad {

absl::Status refusal_error(const NodeData& node, const std::string& device,
                           const std::string& reason) {
  absl::Status error = absl::UnimplementedError(
      str(describe(node), ": device '", device, "' cannot run it: ", reason));
  error.SetPayload(kRefusal, absl::Cord(str(node.op->name, " ", reason)));
  return error;
}

}  // namespace lazygrad
