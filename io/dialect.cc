// Works out how delimited text is laid out, from its first rows.
#include <algorithm>
#include <map>
#include <set>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/io/delimited.h"

namespace lazygrad {
namespace {

constexpr size_t kSampleRows = 1000, kSampleCells = 100'000, kLeastSampleRows = 20;

struct SampleRow {
  std::vector<std::string> cells;
  int64_t line;
};

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

// Such as 1.5x, $3 or 20%: in a column of numbers, a bad cell and not a word.
bool resembles_number(std::string_view cell) {
  for (const std::string_view unit : {"$", "%", "\u20ac", "\u00a3"}) {
    if (cell.starts_with(unit)) cell.remove_prefix(unit.size());
    if (cell.ends_with(unit)) cell.remove_suffix(unit.size());
  }
  return is_number(cell);
}

size_t filled(const SampleRow& row) {
  return std::count_if(row.cells.begin(), row.cells.end(),
                       [](const std::string& cell) { return !cell.empty(); });
}

struct Sample {
  Sample(std::string_view text, char delimiter) : delimiter(delimiter) {
    size_t cells = 0;
    status = for_each_row(text, delimiter, [&](Row row, int64_t line) {
      if (row[0].starts_with("sep=") && rows.empty()) return absl::OkStatus();  // Excel's hint.
      rows.push_back({{row.begin(), row.end()}, line});
      cells += row.size();
      const bool is_enough =
          rows.size() == kSampleRows || (cells > kSampleCells && rows.size() >= kLeastSampleRows);
      return is_enough ? absl::CancelledError() : absl::OkStatus();
    });
    if (absl::IsCancelled(status)) status = absl::OkStatus();
    std::map<size_t, size_t> rows_of_width;
    size_t numbers = 0, given = 0;
    for (const SampleRow& row : rows) {
      const size_t count = ++rows_of_width[row.cells.size()];
      if (std::pair(count, row.cells.size()) > std::pair(rows_of_width[width], width))
        width = row.cells.size();
      numbers += std::count_if(row.cells.begin(), row.cells.end(), is_number);
      given += filled(row);
    }
    if (rows.empty()) return;
    const double evenness =
        static_cast<double>(rows_of_width[width]) / static_cast<double>(rows.size());
    score = evenness +
            2 * static_cast<double>(numbers) / static_cast<double>(std::max<size_t>(given, 1));
  }

  char delimiter;
  std::vector<SampleRow> rows;
  absl::Status status;
  size_t width = 0;  // The commonest.
  double score = 0;
};

// The delimiter that cuts the rows most evenly, into the most numbers.
Sample best_sample(std::string_view text) {
  Sample best(text, '\t');
  for (const char delimiter : {';', '|', ',', kBlanks}) {
    Sample other(text, delimiter);
    // Commas and blanks also stand within cells, so they must do clearly better than the others.
    const bool splits = other.width > 1 && (delimiter != kBlanks || other.score > 1.2);
    const bool is_better =
        best.width > 1 ? splits && other.score > best.score + 0.4
                       : splits || (delimiter == ',' && other.width > 0) || !best.status.ok();
    if (is_better && (other.status.ok() || delimiter == ',')) best = std::move(other);
    if (delimiter == ',' && !best.status.ok()) break;
  }
  return best;
}

std::vector<bool> numeric_columns(std::span<const SampleRow> rows, size_t width) {
  std::vector<int64_t> lead(width);
  for (const SampleRow& row : rows) {
    for (size_t i = 0; i < std::min(width, row.cells.size()); ++i) {
      if (!is_missing(row.cells[i])) lead[i] += resembles_number(row.cells[i]) ? 1 : -1;
    }
  }
  std::vector<bool> is_numeric;
  is_numeric.reserve(width);
  for (const int64_t votes : lead) is_numeric.push_back(votes >= 0);
  return is_numeric;
}

std::optional<Number> number_in(const std::string& cell) {
  return parse_number(cell, cell.find('.') == std::string::npos ? ',' : '.');
}

// Not such as 1.5x or a spreadsheet's #DIV/0!, which are numbers gone wrong.
bool is_word(const std::string& cell) {
  return !number_in(cell) && !is_missing(cell) && cell.find_first_of("0123456789+-.") != 0 &&
         !(cell.starts_with('#') && cell.find_last_of("!?") == cell.size() - 1);
}

// Numbers name columns when they are years, or rise along the row.
bool could_be_names(const Ints& numbers) {
  const auto is_year = [](int64_t number) { return number >= 1800 && number <= 2200; };
  return std::ranges::all_of(numbers, is_year) ||
         (std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() &&
          (numbers.size() > 2 || numbers == Ints{0, 1} || numbers == Ints{1, 2} ||
           numbers == Ints{0}));
}

enum class FirstRow { data, header, unclear };

// pandas names columns 0, 1, 2 and so on, after an empty corner if it writes the index.
std::optional<FirstRow> as_pandas_header(std::span<const SampleRow> rows) {
  constexpr size_t kUnlikelyAsData = 8;
  const std::vector<std::string>& cells = rows[0].cells;
  const size_t corner = cells.size() > 1 && cells[0].empty() ? 1 : 0;
  for (size_t i = corner; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - corner)) return std::nullopt;
  }
  const auto is_real = [](const std::string& cell) {
    return number_in(cell) && !number_in(cell)->whole;
  };
  const bool has_reals = std::ranges::any_of(
      rows, [&](const SampleRow& row) { return std::ranges::any_of(row.cells, is_real); });
  if (corner == 1 || (has_reals && cells.size() > 2)) return FirstRow::header;
  return has_reals || (cells.size() >= kUnlikelyAsData && rows.size() > 1) ? FirstRow::unclear
                                                                           : FirstRow::data;
}

FirstRow first_row_of(std::span<const SampleRow> rows, size_t width) {
  const std::vector<std::string>& cells = rows[0].cells;
  if (cells.size() != width) return FirstRow::data;
  if (const std::optional<FirstRow> kind = as_pandas_header(rows)) return *kind;
  const std::vector<bool> is_numeric = numeric_columns(rows.subspan(1), width);
  Ints numbers;
  size_t words_over_numbers = 0;
  bool recurs = false, is_all_words = true;
  for (size_t i = 0; i < width; ++i) {
    const auto has_first_cell = [&](const SampleRow& row) {
      return i < row.cells.size() && row.cells[i] == cells[i];
    };
    if (cells[i].empty() && std::ranges::all_of(rows, has_first_cell)) continue;
    if (const std::optional<Number> number = number_in(cells[i])) {
      if (!number->whole) return FirstRow::data;
      numbers.push_back(*number->whole);
    }
    if (is_word(cells[i]) && is_numeric[i]) ++words_over_numbers;
    recurs = recurs || std::ranges::any_of(rows.subspan(1), has_first_cell);
    is_all_words = is_all_words && numbers.empty() && !is_numeric[i];
  }
  const bool is_header =
      is_all_words ? !recurs
                   : words_over_numbers > 0 &&
                         (words_over_numbers >= numbers.size() || could_be_names(numbers));
  return is_header ? FirstRow::header : FirstRow::data;
}

// How many rows come before the header: they hold no numbers, and do not fill the width.
size_t title_rows(std::span<const SampleRow> rows, size_t width) {
  for (size_t count = 0; count + 1 < rows.size(); ++count) {
    const SampleRow& row = rows[count];
    // Right above two columns of words, one word is as likely a header that lacks a name.
    const bool may_be_header =
        width == 2 && rows[count + 1].line == row.line + 1 &&
        numeric_columns(rows.subspan(count + 1), 2) == std::vector{false, false};
    const bool is_lone = !row.cells[0].empty() && width > 1 && !may_be_header &&
                         (filled(row) == 1 || (filled(row) == 2 && width > 3));
    const bool names_one_column =
        width == 1 && !is_number(rows[count + 1].cells[0]) && numeric_columns(rows, 1)[0];
    if (row.cells.size() == width && !is_lone && !names_one_column)
      return first_row_of(rows.subspan(count), width) == FirstRow::header ? count : 0;
    if (is_number(row.cells[0])) return 0;
  }
  return 0;
}

absl::Status choose_decimal_mark(std::span<const SampleRow> rows, Dialect& dialect) {
  int64_t points = 0, commas = 0;
  absl::Status doubt;
  for (const SampleRow& row : rows) {
    for (size_t i = 0; i < std::min(row.cells.size(), dialect.is_numeric.size()); ++i) {
      const std::string& cell = row.cells[i];
      if (!dialect.is_numeric[i] || cell.find_first_of(".,") == std::string::npos) continue;
      const bool by_point = parse_number(cell, '.').has_value(),
                 by_comma = parse_number(cell, ',').has_value();
      if (by_point != by_comma) ++(by_point ? points : commas);
      if (by_point && by_comma && cell.find(',') != std::string::npos) {
        doubt.Update(
            invalid("line ", row.line, ", column ", i + 1, ": '", cell, "' ", kAmbiguousComma));
      }
    }
  }
  const bool is_in_doubt = points + commas == 0 && !doubt.ok();
  // Files have semicolons because their commas mark decimals.
  if (is_in_doubt && dialect.delimiter != ';') return doubt;
  dialect.decimal_mark = is_in_doubt || commas > points ? ',' : '.';
  dialect.has_seen_marks = is_in_doubt || points + commas > 0;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Dialect> detect_dialect(std::string_view text) {
  if (text.substr(0, 4096).find('\0') != std::string_view::npos)
    return invalid("it is not text; save it as CSV in UTF-8");
  const Sample sample = best_sample(text);
  LG_RETURN_IF_ERROR(sample.status);
  if (sample.rows.empty()) return invalid("it has no rows");
  std::span<const SampleRow> rows = sample.rows;
  rows = rows.subspan(title_rows(rows, sample.width));
  // The first row sets the width, so that the errors point at the rows that differ from it.
  const size_t width =
      rows.size() > 2 && is_number(rows[0].cells[0]) ? sample.width : rows[0].cells.size();
  const FirstRow first_row = first_row_of(rows, width);
  if (first_row == FirstRow::unclear)
    return invalid("line ", rows[0].line,
                   " counts up from 0, so it could be pandas' column names or data; name the "
                   "columns, or write its 0 as 0.0");
  const bool has_header = first_row == FirstRow::header;
  Dialect dialect{.delimiter = sample.delimiter, .first_line = rows[0].line + (has_header ? 1 : 0)};
  std::set<std::string> taken;
  std::map<std::string, int> copies;
  for (size_t i = 0; i < width; ++i) {
    const std::string given = has_header && !rows[0].cells[i].empty()
                                  ? std::string(without_apostrophe(rows[0].cells[i]))
                                  : std::to_string(i);
    std::string name = given;
    while (!taken.insert(name).second) name = str(given, ".", ++copies[given]);
    dialect.names.push_back(name);
  }
  rows = rows.subspan(has_header ? 1 : 0);
  dialect.is_numeric = numeric_columns(rows, width);
  LG_RETURN_IF_ERROR(choose_decimal_mark(rows, dialect));
  return dialect;
}

}  // namespace lazygrad
