// Delimited text as rows of cells, and cells as numbers.
#pragma once

#include <fast_float/fast_float.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace lazygrad {

inline constexpr char kBlanks = ' ';  // As a delimiter: any run of spaces and tabs.

using Row = std::span<const std::string_view>;
// Calls `take` with each row that has something in it, and the line that it starts on.
absl::Status for_each_row(std::string_view text, char delimiter,
                          const std::function<absl::Status(Row cells, int64_t line)>& take,
                          int64_t first_line = 1);

struct Number {
  double real = 0;
  std::optional<int64_t> whole = {};
};
// The other of '.' and ',' may group thousands, as may spaces and apostrophes.
std::optional<Number> parse_number(std::string_view cell, char decimal_mark);
// The common case of that, at full speed.
inline bool parse_plain_real(std::string_view cell, double& real) {
  const auto [stop, error] = fast_float::from_chars(cell.begin(), cell.end(), real);
  return stop == cell.end() && error != std::errc::invalid_argument;  // Out of range, it saturates.
}
bool is_missing(std::string_view cell);  // Empty, or a mark such as NA.

// Whether a spreadsheet would take it for a formula, or it is such a word after apostrophes.
bool needs_apostrophe(std::string_view word);
std::string_view without_apostrophe(std::string_view word);  // Undoes adding it.

inline constexpr char kAmbiguousComma[] =
    "has a comma that could mark decimals or thousands; write numbers with a point and no grouping";

// How a file is laid out, as its first rows show.
struct Dialect {
  char delimiter = ',', decimal_mark = '.';
  bool has_seen_marks = false;  // If not, a later comma must speak for itself.
  int64_t first_line = 1;       // Of the data.
  std::vector<std::string> names;
  std::vector<bool> is_numeric;
};
absl::StatusOr<Dialect> detect_dialect(std::string_view text);

}  // namespace lazygrad
