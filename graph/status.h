// Making and passing on errors.
#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define LG_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status lg_status = (expression); !lg_status.ok()) return lg_status; \
  } while (false)

#define LG_PASTE_EXPANDED(a, b) a##b
#define LG_PASTE(a, b) LG_PASTE_EXPANDED(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define LG_ASSIGN_OR_RETURN(target, expression)                                           \
  auto LG_PASTE(lg_result, __LINE__) = (expression);                                      \
  if (!LG_PASTE(lg_result, __LINE__).ok()) return LG_PASTE(lg_result, __LINE__).status(); \
  target = *std::move(LG_PASTE(lg_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace lazygrad {

// Joins anything printable. Abseil's StrCat knows neither our types nor std::string_view.
template <class... Parts>
[[gnu::noinline]] std::string str(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return std::move(out).str();
}

// Users' text with its control characters and invalid UTF-8 spelled out, so that it stays text.
std::string escaped(std::string_view text);

template <class... Parts>
absl::Status invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(str(parts...));
}

// The same error, with `context` and a colon in front.
template <class Context>
absl::Status in_context(const Context& context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), str(context, ": ", status.message())};
}
template <class Context, class T>
absl::StatusOr<T> in_context(const Context& context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return in_context(context, result.status());
}

}  // namespace lazygrad
