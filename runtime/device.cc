#include "lazygrad/runtime/device.h"

#include "absl/strings/str_split.h"

namespace lazygrad {

constexpr char kBeforeDevice[] = ": device '", kBeforeReason[] = "' cannot run it: ";

bool can_fail(const NodeData& primitive) {
  const bool divides =
      primitive.is("floor_divide") || primitive.is("remainder") || primitive.is("pow");
  return divides ? !is_float(primitive.dtype()) : primitive.op->fallible;
}

absl::Status refusal_error(const NodeData& node, const std::string& device,
                           const std::string& reason) {
  return absl::UnimplementedError(
      str(describe(node), kBeforeDevice, device, kBeforeReason, reason));
}

std::optional<Refusal> refusal_in(const absl::Status& error) {
  const auto split = [](const std::string& text, const char* at) {
    return std::pair<std::string, std::string>(absl::StrSplit(text, absl::MaxSplits(at, 1)));
  };
  const auto [place, rest] = split(std::string(error.message()), kBeforeDevice);
  if (!absl::IsUnimplemented(error) || rest.find(kBeforeReason) == std::string::npos)
    return std::nullopt;
  const std::string op = place.substr(
      0, place.ends_with(')') ? place.rfind(" (") : place.size());  // Without its pass.
  return Refusal{op.substr(op.rfind(' ') + 1), split(rest, kBeforeReason).second};
}

}  // namespace lazygrad
