// The bytes of a text file as UTF-8.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace lazygrad {

// Drops a byte-order mark. Text that the mark says is UTF-16 is converted, into `storage`.
absl::StatusOr<std::string_view> as_utf8(std::string_view bytes, std::string& storage);

}  // namespace lazygrad
