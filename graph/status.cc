#include "lazygrad/graph/status.h"

#include <bit>
#include <cstdint>

#include "absl/strings/escaping.h"

namespace lazygrad {
namespace {

// The bytes of the printable character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<uint8_t>(i < text.size() ? text[i] : 0); };
  if (byte(0) < 0x80) return byte(0) >= ' ' && byte(0) != 0x7F ? 1 : 0;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || (byte(0) == 0xC2 && byte(1) < 0xA0)) return 0;
  const size_t length = std::countl_one(byte(0));
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    length > 0 ? result.append(text, 0, length)
               : result.append(absl::CHexEscape(std::string(1, text[0])));
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace lazygrad
