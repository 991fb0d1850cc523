// Reads delimited text into columns.
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/io/delimited.h"
#include "lazygrad/io/formats.h"
#include "lazygrad/io/text.h"

namespace lazygrad {
namespace {

constexpr size_t kShownBytes = 40, kLeastStretchBytes = 1 << 20;

// A stretch's part of a column. It holds whole numbers until one is not, and then reals' bits.
struct Column {
  void add(const Number& number) {
    if (!number.whole) make_real();
    cells[size++] = is_real ? std::bit_cast<int64_t>(number.real) : *number.whole;
  }

  void make_real() {
    if (std::exchange(is_real, true)) return;
    for (int64_t& cell : std::span(cells, size))
      cell = std::bit_cast<int64_t>(static_cast<double>(cell));
  }

  void add_word(std::string_view word) {
    word = without_apostrophe(word);
    auto found = words.find(word);
    if (found == words.end()) found = words.emplace(word, words.size()).first;
    cells[size++] = found->second;
  }

  int64_t* cells = nullptr;
  int64_t size = 0;
  std::map<std::string, int64_t, std::less<>> words = {};  // Numbered as they first appear.
  bool is_real = false, is_filled = false;
  absl::Status first_gap = {};
};

// Whole rows of the text, which one thread reads.
struct Stretch {
  absl::Status read(const Dialect& dialect, bool numbers_only) {
    return for_each_row(
        text, dialect.delimiter,
        [&](Row cells, int64_t line) {
          return line < dialect.first_line ? absl::OkStatus()
                                           : add_row(dialect, numbers_only, cells, line);
        },
        first_line);
  }

  absl::Status add_row(const Dialect& dialect, bool numbers_only, Row cells, int64_t line) {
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
      Column& column = columns[i];
      column.is_filled = column.is_filled || !cells[i].empty();
      if (double real = 0;
          column.is_real && dialect.decimal_mark == '.' && parse_plain_real(cells[i], real)) {
        column.cells[column.size++] = std::bit_cast<int64_t>(real);
        continue;
      }
      const bool is_new_comma =
          !dialect.has_seen_marks && cells[i].find(',') != std::string_view::npos;
      const char mark = is_new_comma && dialect.delimiter == ';' ? ',' : dialect.decimal_mark;
      if (!dialect.is_numeric[i]) {
        if (numbers_only)
          return bad_cell(
              "is not a number; read columns of words with load_table, or as FILE#COLUMN in a "
              "command");
        column.add_word(cells[i]);
      } else if (const std::optional<Number> number = parse_number(cells[i], mark)) {
        if (is_new_comma && mark == '.' && parse_number(cells[i], ','))
          return bad_cell(kAmbiguousComma);
        column.add(*number);
      } else if (is_missing(cells[i])) {
        column.add({NAN});
        if (column.first_gap.ok())
          column.first_gap = bad_cell("is empty or missing; load_table reads that as NaN");
      } else {
        return bad_cell("is not a number");
      }
    }
    return absl::OkStatus();
  }

  std::string_view text;
  int64_t first_line = 1, lines = 0, quotes = 0;
  std::vector<Column> columns = {};
};

int64_t occurrences(std::string_view text, char c) {
  int64_t count = 0;
  for (size_t at = text.find(c); at != std::string_view::npos; at = text.find(c, at + 1)) ++count;
  return count;
}

// In blocks, so that the text comes from memory once.
void count_marks(Stretch& stretch) {
  constexpr size_t kBlockBytes = 16 << 10;
  for (size_t at = 0; at < stretch.text.size(); at += kBlockBytes) {
    const std::string_view block = stretch.text.substr(at, kBlockBytes);
    stretch.lines += occurrences(block, '\n');
    for (size_t i = block.find('\r'); i != std::string_view::npos; i = block.find('\r', i + 1))
      stretch.lines += stretch.text.substr(at + i).starts_with("\r\n") ? 0 : 1;
    stretch.quotes += occurrences(block, '"');
  }
}

// Cuts at line ends, and joins again what was cut within quotes.
std::vector<Stretch> cut_into_stretches(std::string_view text, ThreadPool& pool) {
  const size_t size = std::max(kLeastStretchBytes, text.size() / pool.threads());
  std::vector<Stretch> parts, stretches;
  for (; !text.empty(); text.remove_prefix(parts.back().text.size())) {
    parts.push_back({text.substr(0, std::min(text.find('\n', size), text.size() - 1) + 1)});
  }
  pool.run(std::ssize(parts), [&](int64_t i, int) { count_marks(parts[i]); });
  for (int64_t line = 1; const Stretch& part : parts) {
    if (stretches.empty() || stretches.back().quotes % 2 == 0)
      stretches.push_back({part.text.substr(0, 0), line});
    Stretch& last = stretches.back();
    last.text = {last.text.begin(), part.text.end()};
    last.lines += part.lines;
    last.quotes += part.quotes;
    line += part.lines;
  }
  return stretches;
}

// Renumbers the words in sorted order, so that files with the same words agree.
std::vector<std::string> sort_labels(std::vector<Stretch>& stretches, size_t i) {
  std::set<std::string> words;
  for (const Stretch& stretch : stretches) {
    for (const auto& [word, number] : stretch.columns[i].words) words.insert(word);
  }
  std::vector<std::string> labels(words.begin(), words.end());
  for (Stretch& stretch : stretches) {
    Column& column = stretch.columns[i];
    Ints rank(column.words.size());
    for (const auto& [word, number] : column.words)
      rank[number] = std::ranges::lower_bound(labels, word) - labels.begin();
    for (int64_t& index : std::span(column.cells, column.size)) index = rank[index];
  }
  return labels;
}

// Closes the gaps between the stretches' parts.
Tensor join_column(std::vector<Stretch>& stretches, size_t i, const Memory& memory) {
  const bool is_real =
      std::ranges::any_of(stretches, [&](const Stretch& s) { return s.columns[i].is_real; });
  int64_t rows = 0;
  for (Stretch& stretch : stretches) {
    Column& column = stretch.columns[i];
    if (is_real) column.make_real();
    std::memmove(memory.get() + rows * sizeof(int64_t), column.cells,
                 column.size * sizeof(int64_t));
    rows += column.size;
  }
  return Tensor::over({rows}, is_real ? DType::f64 : DType::i64, memory.get(), {}, false, memory);
}

// Memory for each column, in which each stretch has room for the most rows that it could hold.
absl::StatusOr<std::vector<Memory>> make_room(std::vector<Stretch>& stretches, int64_t width) {
  Ints starts = {0};
  for (const Stretch& stretch : stretches) {
    starts.push_back(starts.back() + 1 + std::min(stretch.lines, std::ssize(stretch.text) / width));
  }
  std::vector<Memory> columns(width);
  for (int64_t stagger = 0; Memory & memory : columns) {
    // Large blocks all start at the same place in a page, and would fight over one set of the
    // cache.
    stagger = starts.back() < 1 << 14 ? 0 : (stagger + kAlignment) % 4096;
    LG_ASSIGN_OR_RETURN(const Memory block, allocate(stagger + starts.back() * sizeof(int64_t)));
    memory = Memory(block, block.get() + stagger);
    for (size_t i = 0; i < stretches.size(); ++i)
      stretches[i].columns.push_back({reinterpret_cast<int64_t*>(memory.get()) + starts[i]});
  }
  return columns;
}

}  // namespace

absl::StatusOr<Table> parse_table(std::string_view bytes, bool numbers_only) {
  std::string storage;
  LG_ASSIGN_OR_RETURN(const std::string_view text, as_utf8(bytes, storage));
  LG_ASSIGN_OR_RETURN(const Dialect dialect, detect_dialect(text));
  ThreadPool pool(available_cores());
  std::vector<Stretch> stretches = cut_into_stretches(text, pool);
  LG_ASSIGN_OR_RETURN(const std::vector<Memory> memory,
                      make_room(stretches, std::ssize(dialect.names)));
  std::vector<absl::Status> statuses(stretches.size());
  pool.run(std::ssize(stretches),
           [&](int64_t i, int) { statuses[i] = stretches[i].read(dialect, numbers_only); });
  for (const absl::Status& status : statuses) LG_RETURN_IF_ERROR(status);
  // Spreadsheets leave empty columns on the right, and some programs end each row with a delimiter.
  const auto is_blank = [&](size_t i) {
    return dialect.names[i] == std::to_string(i) &&
           std::ranges::none_of(stretches,
                                [&](const Stretch& s) { return s.columns[i].is_filled; });
  };
  size_t width = dialect.names.size();
  while (width > 1 && is_blank(width - 1)) --width;
  Table table;
  for (size_t i = 0; i < width; ++i) {
    for (const Stretch& stretch : stretches) {
      if (numbers_only) LG_RETURN_IF_ERROR(stretch.columns[i].first_gap);
    }
    if (!dialect.is_numeric[i]) table.labels[dialect.names[i]] = sort_labels(stretches, i);
    table.columns.set(dialect.names[i], join_column(stretches, i, memory[i]));
  }
  return table;
}

}  // namespace lazygrad
