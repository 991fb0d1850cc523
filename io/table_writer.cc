// Writes tensors as delimited text, with the fewest digits that read back the same.
#include <csv.h>

#include <charconv>

#include "lazygrad/graph/status.h"
#include "lazygrad/io/delimited.h"
#include "lazygrad/io/formats.h"

namespace lazygrad {
namespace {

// As i64, f32 or f64.
Tensor printable(const Tensor& tensor) {
  return tensor.to(is_float(tensor.dtype()) ? at_least_f32(tensor.dtype()) : DType::i64);
}

void append_number(const Tensor& values, int64_t index, std::string& text) {
  char digits[32];
  const auto append = [&](auto value) {
    const std::string_view number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    text += number;
    // Reals stay reals, and so a first row is not taken for the column names 0, 1, 2.
    if (is_float(values.dtype()) && number.find_first_of(".en") == std::string_view::npos)
      text += ".0";
  };
  if (values.dtype() == DType::i64) append(values.data<int64_t>()[index]);
  if (values.dtype() == DType::f32) append(values.data<float>()[index]);
  if (values.dtype() == DType::f64) append(values.data<double>()[index]);
}

void append_word(const std::string& word, std::string& text) {
  const std::string safe = (needs_apostrophe(word) ? "'" : "") + word;
  if (!safe.empty() && safe.find_first_of(",;|\t\r\n\" #") == std::string::npos) {
    text += safe;
    return;
  }
  std::string quoted(csv_write(nullptr, 0, safe.data(), safe.size()), '\0');
  csv_write(quoted.data(), quoted.size(), safe.data(), safe.size());
  text += quoted;
}

}  // namespace

absl::StatusOr<std::string> format_matrix(const Tensor& tensor, char delimiter) {
  if (tensor.shape().rank() > 2)
    return invalid("text holds at most two axes, not ", tensor.shape());
  if (tensor.size() == 0) return invalid("text cannot hold the empty shape ", tensor.shape());
  const int64_t width = tensor.shape().rank() == 2 ? tensor.shape()[1].size() : 1;
  const Tensor values = printable(tensor);
  LG_RETURN_IF_ERROR(values.status());
  std::string text;
  for (int64_t i = 0; i < values.size(); ++i) {
    append_number(values, i, text);
    text += (i + 1) % width == 0 ? '\n' : delimiter;
  }
  return text;
}

absl::StatusOr<std::string> format_table(const Table& table, char delimiter, bool with_header) {
  if (table.columns.empty()) return invalid("the table has no columns");
  std::string text;
  std::vector<std::pair<Tensor, const std::vector<std::string>*>> columns;
  const int64_t rows = table.columns.begin()->second.size();
  bool is_unnamed = true;
  for (const auto& [name, column] : table.columns) {
    is_unnamed = is_unnamed && name == std::to_string(columns.size());
    const auto labels = table.labels.find(name);
    columns.emplace_back(printable(column),
                         labels != table.labels.end() ? &labels->second : nullptr);
    LG_RETURN_IF_ERROR(columns.back().first.status());
    if (column.shape() != Shape{rows})
      return invalid("column '", name, "' is ", column.shape(), ", not [", rows, "]");
    append_word(name, text);
    text += delimiter;
  }
  text.back() = '\n';
  if (is_unnamed || !with_header) text.clear();
  for (int64_t row = 0; row < rows; ++row) {
    for (const auto& [values, labels] : columns) {
      const int64_t index =
          labels != nullptr && values.dtype() == DType::i64 ? values.data<int64_t>()[row] : -1;
      if (labels != nullptr && (index < 0 || index >= std::ssize(*labels)))
        return invalid("row ", row, " has no label");
      labels != nullptr ? append_word((*labels)[index], text) : append_number(values, row, text);
      text += delimiter;
    }
    text.back() = '\n';
  }
  return text;
}

}  // namespace lazygrad
