// Reads delimited text into columns.
#include <cmath>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/io/delimited.h"
#include "lazygrad/io/formats.h"
#include "lazygrad/io/text.h"

namespace lazygrad {
namespace {

constexpr size_t kShownBytes = 40;

// Holds whole numbers until one is not.
struct Column {
  void add(const Number& number) {
    if (number.whole && reals.empty()) return wholes.push_back(*number.whole);
    if (reals.empty()) {
      reals.assign(wholes.begin(), wholes.end());
      wholes = {};
    }
    reals.push_back(number.real);
  }

  void add_word(std::string_view word) {
    if (word.starts_with('\'') && needs_apostrophe(word)) word.remove_prefix(1);
    auto found = words.find(word);
    if (found == words.end()) found = words.emplace(word, words.size()).first;
    wholes.push_back(found->second);
  }

  // Renumbers the words in sorted order, so that files with the same words agree.
  std::vector<std::string> sorted_labels() {
    std::vector<std::string> labels;
    Ints rank(words.size());
    for (const auto& [word, first_seen] : words) {
      rank[first_seen] = std::ssize(labels);
      labels.push_back(word);
    }
    for (int64_t& index : wholes) index = rank[index];
    return labels;
  }

  template <class T>
  static Tensor take(std::vector<T>& values) {
    const auto owner = std::make_shared<std::vector<T>>(std::move(values));
    return Tensor::over({owner->size()}, dtype_of<T>(), owner->data(), {}, false, owner);
  }

  Ints wholes;
  std::vector<double> reals;
  std::map<std::string, int64_t, std::less<>> words;
};

}  // namespace

absl::StatusOr<Table> parse_table(std::string_view bytes, bool numbers_only) {
  std::string storage;
  LG_ASSIGN_OR_RETURN(const std::string_view text, as_utf8(bytes, storage));
  LG_ASSIGN_OR_RETURN(const Dialect dialect, detect_dialect(text));
  std::vector<Column> columns(dialect.names.size());
  std::vector<bool> is_filled(columns.size());
  absl::Status first_gap;
  size_t gap_column = 0;
  LG_RETURN_IF_ERROR(for_each_row(text, dialect.delimiter, [&](Row cells, int64_t line) {
    if (line < dialect.first_line) return absl::OkStatus();
    while (cells.size() > columns.size() && cells.back().empty())
      cells = cells.first(cells.size() - 1);
    if (cells.size() != columns.size()) {
      return invalid("line ", line, ", column ", std::min(cells.size(), columns.size()) + 1,
                     ": the row has ", cells.size(), " cells, and the table has ", columns.size(),
                     " columns");
    }
    for (size_t i = 0; i < cells.size(); ++i) {
      const auto bad_cell = [&](const char* problem) {
        return invalid("line ", line, ", column ", i + 1, ": '", cells[i].substr(0, kShownBytes),
                       "' ", problem);
      };
      if (!cells[i].empty()) is_filled[i] = true;
      if (!dialect.is_numeric[i]) {
        if (numbers_only)
          return bad_cell(
              "is not a number; read columns of words with load_table, or as FILE#COLUMN in a "
              "command");
        columns[i].add_word(cells[i]);
      } else if (const std::optional<Number> number =
                     parse_number(cells[i], dialect.decimal_mark)) {
        columns[i].add(*number);
      } else if (is_missing(cells[i])) {
        columns[i].add({NAN});
        if (first_gap.ok() || i < gap_column)
          std::tie(first_gap, gap_column) =
              std::pair(bad_cell("is empty or missing; load_table reads that as NaN"), i);
      } else {
        return bad_cell("is not a number");
      }
    }
    return absl::OkStatus();
  }));
  // Spreadsheets leave empty columns on the right, and some programs end each row with a delimiter.
  while (columns.size() > 1 && !is_filled[columns.size() - 1] &&
         dialect.names[columns.size() - 1] == std::to_string(columns.size() - 1)) {
    columns.pop_back();
  }
  if (numbers_only && gap_column < columns.size()) LG_RETURN_IF_ERROR(first_gap);
  Table table;
  for (size_t i = 0; i < columns.size(); ++i) {
    Column& column = columns[i];
    if (!dialect.is_numeric[i]) table.labels[dialect.names[i]] = column.sorted_labels();
    table.columns.set(dialect.names[i], column.reals.empty() ? Column::take(column.wholes)
                                                             : Column::take(column.reals));
  }
  return table;
}

}  // namespace lazygrad
