#include "lazygrad/tools/data_arguments.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lazygrad/graph/op.h"
#include "lazygrad/io/file.h"
#include "lazygrad/io/tensor_file.h"
#include "lazygrad/nn/data_checks.h"
#include "lazygrad/nn/preprocessing.h"

namespace lazygrad {
namespace {

// Names come first, since a name may look like a number or a range.
absl::StatusOr<std::vector<std::string>> chosen_columns(const Tensors& columns,
                                                        const std::string& list) {
  if (columns.contains(list)) return std::vector{list};
  std::vector<std::string> names;
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    const std::pair<absl::string_view, absl::string_view> ends =
        absl::StrSplit(item, absl::MaxSplits('-', 1));
    size_t first = 0, last = 0;
    if (columns.contains(std::string(item))) {
      names.emplace_back(item);
    } else if (absl::SimpleAtoi(ends.first, &first) &&
               absl::SimpleAtoi(ends.first == item ? item : ends.second, &last) && first <= last &&
               last < columns.size()) {
      for (size_t i = first; i <= last; ++i) names.push_back(columns.begin()[i].first);
    } else {
      return invalid("no column is '", item, "'; there are ", columns.size(),
                     ", counted from 0: ", columns.names());
    }
  }
  return names;
}

absl::StatusOr<Tensor> as_class_indices(const Node& input, const Tensor& column,
                                        const std::vector<std::string>& words,
                                        NewClasses new_classes) {
  const std::vector<std::string> classes = nn::class_names(input.graph(), input.name());
  Ints indices = column.to_vector<int64_t>();
  if (classes.empty()) {
    if (new_classes == NewClasses::refused)
      return invalid("'", words[0], "' is a word, and the model has no class names for '",
                     input.name(), "'");
    if (words[0].empty())
      return invalid("row ", std::ranges::find(indices, 0) - indices.begin(), " has no label");
    if (is_float(input.dtype()) && words.size() > 2)
      return invalid("'", words[indices[0]], "' is not a number, and '", input.name(), "' is ",
                     input.dtype(), ", which takes two classes at most");
    nn::set_class_names(input.graph(), input.name(), words);
    return column;
  }
  std::map<std::string_view, int64_t> index_of_class;
  for (size_t i = 0; i < classes.size(); ++i) index_of_class.emplace(classes[i], i);
  for (size_t row = 0; row < indices.size(); ++row) {
    const auto found = index_of_class.find(words[indices[row]]);
    if (found == index_of_class.end())
      return invalid("row ", row, ": '", words[indices[row]],
                     "' is not one of the model's classes");
    indices[row] = found->second;
  }
  return Tensor::of(column.shape(), indices);
}

absl::StatusOr<Tensor> from_table(const Node& input, const Table& table, const std::string& list,
                                  NewClasses new_classes) {
  LG_ASSIGN_OR_RETURN(const std::vector<std::string> names, chosen_columns(table.columns, list));
  if (names.size() == 1) {
    const auto words = table.labels.find(names[0]);
    return words == table.labels.end()
               ? table.columns[names[0]]
               : as_class_indices(input, table.columns[names[0]], words->second, new_classes);
  }
  const int64_t rows = table.columns[names[0]].size(), width = std::ssize(names);
  const bool is_whole = std::ranges::all_of(
      names, [&](const std::string& name) { return !is_float(table.columns[name].dtype()); });
  const Tensor by_column = Tensor::uninitialized({width, rows}, is_whole ? DType::i64 : DType::f64);
  LG_RETURN_IF_ERROR(by_column.status());
  for (int64_t i = 0; i < width; ++i) {
    // Their indices would depend on which words this file happens to have.
    if (table.labels.contains(names[i]))
      return invalid("column '", names[i], "' holds words, so it needs an input of its own");
    table.columns[names[i]].copy_to(by_column.rows(i, i + 1).bytes(), by_column.dtype());
  }
  return by_column.viewed(by_column.layout().permute({1, 0}));
}

class Loader {
 public:
  Loader(const Graph& graph, NewClasses new_classes) : graph_(graph), new_classes_(new_classes) {}

  absl::Status add(const std::string& argument) {
    const size_t equals = argument.find('=');
    if (equals != std::string::npos &&
        (is_input(argument.substr(0, equals)) || !holds_named_tensors(argument))) {
      const std::string name = argument.substr(0, equals);
      if (!is_input(name))
        return absl::NotFoundError(str("the graph has no input named '", name, "'"));
      LG_ASSIGN_OR_RETURN(const Tensor data, load(graph_.find(name), argument.substr(equals + 1)));
      return set(name, data);
    }
    if (!holds_named_tensors(argument))
      return invalid("'", argument, "' is not NAME=DATA, or a file of named tensors");
    LG_ASSIGN_OR_RETURN(const Tensors all, load_tensors(argument));
    const size_t before = inputs.size();
    for (const auto& [name, data] : all) {
      if (is_input(name)) LG_RETURN_IF_ERROR(set(name, data));
    }
    if (inputs.size() > before) return absl::OkStatus();
    return invalid(argument, ": none of its tensors (", all.names(),
                   ") has the name of an input; give each as INPUT=", argument, "#TENSOR");
  }

  Tensors inputs;

 private:
  bool is_input(const std::string& name) const {
    return graph_.find(name).ok() && graph_.find(name).value().node->is("input");
  }

  absl::Status set(const std::string& name, const Tensor& data) {
    if (inputs.contains(name)) return invalid("input '", name, "' is given twice");
    LG_ASSIGN_OR_RETURN(Tensor shaped, in_context(str("input '", name, "'"),
                                                  nn::shaped_for(graph_.find(name), data)));
    inputs.set(name, std::move(shaped));
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> load(const Node& input, const std::string& data) {
    std::error_code ignored;
    // The file is the shortest start that exists, so '#' may stand in file names and column names.
    size_t mark = data.find('#');
    while (mark != std::string::npos &&
           !std::filesystem::is_regular_file(data.substr(0, mark), ignored))
      mark = data.find('#', mark + 1);
    if (mark == std::string::npos && !std::filesystem::exists(data, ignored))
      mark = data.rfind('#');
    const std::string path = data.substr(0, mark),
                      part = mark == std::string::npos ? "" : data.substr(mark + 1);
    if (holds_named_tensors(path)) {
      LG_ASSIGN_OR_RETURN(const Tensors all, load_tensors(path));
      const Tensor& chosen = part.empty() && all.size() == 1
                                 ? all.begin()->second
                                 : all[part.empty() ? input.name() : part];
      LG_RETURN_IF_ERROR(in_context(path, chosen.status()));
      return chosen;
    }
    if (part.empty()) return load_tensor(path);
    if (!tables_.contains(path)) {
      LG_ASSIGN_OR_RETURN(tables_[path], load_table(path));
    }
    LG_ASSIGN_OR_RETURN(Tensor columns,
                        in_context(path, from_table(input, tables_[path], part, new_classes_)));
    columns = columns.dense();
    LG_RETURN_IF_ERROR(in_context(data, nn::check_has_no_nan(columns)));
    return columns;
  }

  const Graph& graph_;
  NewClasses new_classes_;
  std::map<std::string, Table> tables_;
};

}  // namespace

absl::StatusOr<Tensors> load_inputs(const Graph& graph, const std::vector<std::string>& arguments,
                                    NewClasses new_classes) {
  Loader loader(graph, new_classes);
  for (const std::string& argument : arguments) LG_RETURN_IF_ERROR(loader.add(argument));
  return loader.inputs;
}

}  // namespace lazygrad
