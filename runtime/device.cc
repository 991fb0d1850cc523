#include "lazygrad/runtime/device.h"

#include "absl/strings/cord.h"

namespace lazygrad {

bool can_fail(const NodeData& primitive) {
  const bool divides =
      primitive.is("floor_divide") || primitive.is("remainder") || primitive.is("pow");
  return divides ? !is_float(primitive.dtype()) : primitive.op->fallible;
}

absl::Status refusal_error(const NodeData& node, const std::string& device,
                           const std::string& reason) {
  absl::Status error = absl::UnimplementedError(
      str(describe(node), ": device '", device, "' cannot run it: ", reason));
  const std::string payload = str(node.op->name, " ", reason);
  error.SetPayload(kRefusal, absl::Cord(payload));
  return error;
}

}  // namespace lazygrad
