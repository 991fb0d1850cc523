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
  error.SetPayload(kRefusal, absl::Cord(str(node.op->name, " ", reason)));
  return error;
}

}  // namespace lazygrad
