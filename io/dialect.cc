// Works out how delimited text is laid out, from its first rows.
#include <algorithm>
#include <map>
#include <set>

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
    size_t numbers = 0;
    for (const SampleRow& row : rows) {
      const size_t count = ++rows_of_width[row.cells.size()];
      if (std::pair(count, row.cells.size()) > std::pair(rows_of_width[width], width))
        width = row.cells.size();
      numbers += std::count_if(row.cells.begin(), row.cells.end(), is_number);
    }
    if (rows.empty()) return;
    const double evenness =
        static_cast<double>(rows_of_width[width]) / static_cast<double>(rows.size());
    score = evenness + 2 * static_cast<double>(numbers) / static_cast<double>(cells);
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

size_t filled(const SampleRow& row) {
  return std::count_if(row.cells.begin(), row.cells.end(),
                       [](const std::string& cell) { return !cell.empty(); });
}

std::vector<bool> numeric_columns(std::span<const SampleRow> rows, size_t width) {
  std::vector<int64_t> lead(width);
  for (const SampleRow& row : rows) {
    for (size_t i = 0; i < std::min(width, row.cells.size()); ++i) {
      if (!is_missing(row.cells[i])) lead[i] += resembles_number(row.cells[i]) ? 1 : -1;
    }
  }
  std::vector<bool> is_numeric;
  for (const int64_t votes : lead) is_numeric.push_back(votes >= 0);
  return is_numeric;
}

bool is_header(std::span<const SampleRow> rows, size_t width) {
  const std::vector<std::string>& cells = rows[0].cells;
  if (cells.size() != width) return false;
  const std::vector<bool> is_numeric = numeric_columns(rows.subspan(1), width);
  bool has_word_over_numbers = false, has_number = false, recurs = false;
  for (size_t i = 0; i < width; ++i) {
    const std::optional<Number> number =
        parse_number(cells[i], cells[i].find('.') == std::string::npos ? ',' : '.');
    if (number && !number->whole) return false;  // A whole one may be a year or an index.
    has_number = has_number || number ||
                 (!cells[i].empty() && std::isdigit(static_cast<uint8_t>(cells[i][0])) != 0 &&
                  is_numeric[i]);
    const bool is_word =
        !number && !is_missing(cells[i]) && cells[i].find_first_of("0123456789+-.") != 0;
    has_word_over_numbers = has_word_over_numbers || (is_word && is_numeric[i]);
    recurs = recurs || std::any_of(rows.begin() + 1, rows.end(), [&](const SampleRow& row) {
               return i < row.cells.size() && row.cells[i] == cells[i];
             });
  }
  // pandas names columns 0, 1, 2 and so on, after an empty corner.
  bool counts_up = width > 2 && cells[0].empty();
  for (size_t i = 1; i < width; ++i) counts_up = counts_up && cells[i] == std::to_string(i - 1);
  const bool is_all_words = std::count(is_numeric.begin(), is_numeric.end(), true) == 0;
  return has_word_over_numbers || counts_up || (is_all_words && !has_number && !recurs);
}

// How many rows come before the header: they hold no numbers, and do not fill the width.
size_t title_rows(std::span<const SampleRow> rows, size_t width) {
  for (size_t count = 0; count + 1 < rows.size(); ++count) {
    const SampleRow& row = rows[count];
    const bool is_lone =
        !row.cells[0].empty() && width > 1 && (filled(row) == 1 || (filled(row) == 2 && width > 3));
    const bool names_one_column =
        width == 1 && !is_number(rows[count + 1].cells[0]) && numeric_columns(rows, 1)[0];
    if (row.cells.size() == width && !is_lone && !names_one_column)
      return is_header(rows.subspan(count), width) ? count : 0;
    if (is_number(row.cells[0])) return 0;
  }
  return 0;
}

absl::StatusOr<char> decimal_mark(std::span<const SampleRow> rows, const Dialect& dialect) {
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
        doubt.Update(invalid(
            "line ", row.line, ", column ", i + 1, ": the comma in '", cell,
            "' could mark decimals or thousands; write numbers with a point and no grouping"));
      }
    }
  }
  if (points == 0 && commas == 0 && !doubt.ok()) {
    if (dialect.delimiter == ';') return ',';  // Which is why such files have semicolons.
    return doubt;
  }
  return commas > points ? ',' : '.';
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
  const bool has_header = is_header(rows, width);
  Dialect dialect{.delimiter = sample.delimiter, .first_line = rows[0].line + (has_header ? 1 : 0)};
  std::set<std::string> taken;
  for (size_t i = 0; i < width; ++i) {
    const std::string given =
        has_header && !rows[0].cells[i].empty() ? rows[0].cells[i] : std::to_string(i);
    std::string name = given;
    for (int copy = 1; !taken.insert(name).second; ++copy) name = str(given, ".", copy);
    dialect.names.push_back(name);
  }
  rows = rows.subspan(has_header ? 1 : 0);
  dialect.is_numeric = numeric_columns(rows, width);
  LG_ASSIGN_OR_RETURN(dialect.decimal_mark, decimal_mark(rows, dialect));
  return dialect;
}

}  // namespace lazygrad
