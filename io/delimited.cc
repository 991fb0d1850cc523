#include "lazygrad/io/delimited.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

// Collects the cells that libcsv hands over, which last only for the call.
struct RowBuilder {
  static void add_cell(void* data, size_t size, void* self) {
    auto& row = *static_cast<RowBuilder*>(self);
    if (data != nullptr) row.text.append(static_cast<const char*>(data), size);
    row.ends.push_back(row.text.size());
    row.is_lone_gap = row.ends.size() == 1 && data != nullptr;
  }

  static void end_row(int /*terminator*/, void* self) {
    auto& row = *static_cast<RowBuilder*>(self);
    row.cells.clear();
    for (size_t begin = 0; const size_t end : row.ends) {
      row.cells.emplace_back(row.text.data() + begin, end - begin);
      begin = end;
    }
    if ((std::exchange(row.is_lone_gap, false) || !row.text.empty()) && row.status.ok())
      row.status = row.take(row.cells, row.first_line);
    row.text.clear();
    row.ends.clear();
    row.is_open = false;
  }

  const std::function<absl::Status(Row, int64_t)>& take;
  std::string text = {};
  std::vector<size_t> ends = {};
  std::vector<std::string_view> cells = {};
  absl::Status status = {};
  int64_t first_line = 0;
  bool is_open = false;
  bool is_lone_gap = false;  // "" is a missing value in a table of one column, and no blank row.
};

// Cuts off lines, with their ends: LF, CR or both.
struct Lines {
  std::string_view next() {
    if (to_newline == 0) to_newline = std::min(text.find('\n'), text.size() - 1) + 1;
    std::string_view line = text.substr(0, to_newline);
    if (const size_t at = line.find('\r');
        at != std::string_view::npos && line.substr(at) != "\r\n")
      line = line.substr(0, at + 1);
    to_newline -= line.size();
    text.remove_prefix(line.size());
    return line;
  }

  std::string_view text;
  size_t to_newline = 0;  // Kept, or a file with only CRs would be searched again for each line.
};

void split_on_blanks(std::string_view line, RowBuilder& row) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  for (const char* at = line.begin();
       (at = std::find_if_not(at, line.end(), is_blank)) != line.end();) {
    const char* const end = std::find_if(at, line.end(), is_blank);
    RowBuilder::add_cell(const_cast<char*>(at), end - at, &row);
    at = end;
  }
  RowBuilder::end_row(0, &row);
}

// Most lines have no quotes or blanks for libcsv to deal with, and need no copy of their cells.
bool split_if_plain(std::string_view line, char delimiter, std::vector<std::string_view>& cells) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  for (const char c : {'"', ' ', '\t'}) {
    if (c != delimiter && line.find(c) != std::string_view::npos) return false;
  }
  cells.clear();
  for (size_t begin = 0, end = 0; end < line.size(); begin = end + 1) {
    end = std::min(line.find(delimiter, begin), line.size());
    cells.emplace_back(line.begin() + begin, end - begin);
  }
  return true;
}

// The result is built in place, since copying it would cost as much as parsing.
std::optional<Number> parse_plain(std::string_view text) {
  const char* const end = text.end();
  double real = 0;
  std::optional<Number> number;
  if (!parse_plain_real(text, real)) return number;
  number.emplace().real = real;
  if (std::abs(real) < 0x1p53 && real != static_cast<double>(static_cast<int64_t>(real)))
    return number;
  int64_t whole = 0;
  if (const auto [last, fault] = std::from_chars(text.begin(), end, whole);
      last == end && fault == std::errc())
    number->whole = whole;
  return number;
}

// Takes the separators out of 1,234,567, if they stand where they should.
bool ungroup(std::string& text, char decimal_mark) {
  const size_t first = text.find_first_not_of('-'),
               end = std::min(text.find(decimal_mark), text.size());
  const size_t separator = text.find_first_not_of("0123456789", first);
  if (separator >= end || std::string_view(".,' ").find(text[separator]) == std::string_view::npos)
    return true;
  if (separator == first || separator > first + 3 || text[first] == '0' ||
      (end - separator) % 4 != 0)
    return false;
  const char mark = text[separator];
  for (size_t at = separator; at < end; ++at) {
    if ((at - separator) % 4 == 0 ? text[at] != mark : !absl::ascii_isdigit(text[at])) return false;
  }
  text.erase(std::remove(text.begin(), text.begin() + end, mark), text.begin() + end);
  return true;
}

std::optional<Number> parse_localized(std::string_view cell, char decimal_mark) {
  // Word processors and locales have their own minus sign and spaces.
  std::string text =
      absl::StrReplaceAll({cell.data(), cell.size()},
                          {{"\u2212", "-"}, {"\u00a0", " "}, {"\u202f", " "}, {"\u2019", "'"}});
  text.erase(0, text.find_first_not_of(' '));
  text.erase(text.find_last_not_of(' ') + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  if (!ungroup(text, decimal_mark) || (decimal_mark == ',' && text.find('.') != std::string::npos))
    return std::nullopt;
  std::replace(text.begin(), text.end(), decimal_mark, '.');
  return parse_plain(text);
}

}  // namespace

absl::Status for_each_row(std::string_view text, char delimiter,
                          const std::function<absl::Status(Row cells, int64_t line)>& take,
                          int64_t first_line) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  const absl::Cleanup freer = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);
  csv_set_blk_size(&parser, 1 << 16);
  RowBuilder row{take};
  Lines lines{text};
  for (int64_t line = first_line; !lines.text.empty() && row.status.ok(); ++line) {
    const std::string_view piece = lines.next();
    if (!row.is_open && piece.starts_with("# ")) continue;  // As numpy.savetxt writes comments.
    if (!row.is_open && delimiter != kBlanks && split_if_plain(piece, delimiter, row.cells)) {
      if (std::ranges::any_of(row.cells, [](std::string_view cell) { return !cell.empty(); }))
        row.status = take(row.cells, line);
      continue;
    }
    if (!std::exchange(row.is_open, true)) row.first_line = line;
    if (delimiter == kBlanks) {
      split_on_blanks(piece, row);
    } else if (csv_parse(&parser, piece.data(), piece.size(), RowBuilder::add_cell,
                         RowBuilder::end_row, &row) != piece.size()) {
      return invalid("line ", line, ": a quote is out of place; within quotes, write it twice");
    }
  }
  if (csv_fini(&parser, RowBuilder::add_cell, RowBuilder::end_row, &row) != 0) {
    row.status.Update(invalid("line ", row.first_line, ": a quote is never closed"));
  }
  return row.status;
}

std::optional<Number> parse_number(std::string_view cell, char decimal_mark) {
  std::optional<Number> number = decimal_mark == '.' ? parse_plain(cell) : std::nullopt;
  if (!number) number = parse_localized(cell, decimal_mark);
  return number;
}

bool needs_apostrophe(std::string_view word) {
  return word.substr(std::min(word.find_first_not_of('\''), word.size()))
             .find_first_of("=+-@\t\r") == 0;
}

std::string_view without_apostrophe(std::string_view word) {
  return word.substr(word.starts_with('\'') && needs_apostrophe(word) ? 1 : 0);
}

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 9> kMarks = {"",     "NA",   "N/A",  "n/a", "#N/A",
                                                      "null", "NULL", "None", "?"};
  return std::find(kMarks.begin(), kMarks.end(), cell) != kMarks.end();
}

}  // namespace lazygrad
