#include "lazygrad/io/tensor_file.h"

#include "lazygrad/io/formats.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad {
namespace {

constexpr char kOneTensorFormats[] =
    "the name of a file of one tensor must end in .npy, .csv, .tsv, .txt, .idx or -ubyte";
constexpr char kManyTensorFormats[] =
    "the name of a file of named tensors must end in .npz or .safetensors";

bool is_idx(const std::filesystem::path& path) {
  const std::filesystem::path plain = extension_of(path) == ".gz" ? path.stem() : path.filename();
  return extension_of(plain).starts_with(".idx") || plain.string().ends_with("-ubyte");
}

// The delimiter that a text format is written with, or 0.
char delimiter_of(const std::filesystem::path& path) {
  const std::map<std::string, char> delimiters = {{".csv", ','}, {".tsv", '\t'}, {".txt", ' '}};
  const auto found = delimiters.find(extension_of(path));
  return found != delimiters.end() ? found->second : '\0';
}

absl::StatusOr<Tensor> matrix_of(const Table& table) {
  const int64_t rows = table.columns.begin()->second.size(), width = std::ssize(table.columns);
  Tensor matrix = Tensor::uninitialized({rows, width}, DType::f64);
  LG_RETURN_IF_ERROR(matrix.status());
  std::vector<Tensor> columns;
  for (const auto& [name, column] : table.columns)
    LG_RETURN_IF_ERROR(columns.emplace_back(column.to(DType::f64)).status());
  double* out = matrix.data<double>().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& column : columns)
      *out++ = reinterpret_cast<const double*>(column.bytes())[row];
  }
  return matrix;
}

absl::StatusOr<Tensor> load_one(const std::filesystem::path& path) {
  if (is_idx(path)) return read_idx(path);
  if (holds_named_tensors(path)) return invalid("it holds named tensors; use load_tensors");
  if (extension_of(path) != ".npy" && delimiter_of(path) == 0) return invalid(kOneTensorFormats);
  LG_ASSIGN_OR_RETURN(const Bytes file,
                      read_file(path, delimiter_of(path) == 0 ? Keeping::kept : Keeping::brief));
  if (delimiter_of(path) == 0) return parse_npy(file);
  LG_ASSIGN_OR_RETURN(const Table table, parse_table(file.view(), true));
  return matrix_of(table);
}

absl::Status save_one(const Tensor& tensor, const std::filesystem::path& path) {
  LG_RETURN_IF_ERROR(tensor.status());
  if (is_idx(path)) return write_idx(tensor, path);
  if (delimiter_of(path) != 0) {
    LG_ASSIGN_OR_RETURN(const std::string text, format_matrix(tensor, delimiter_of(path)));
    return write_file(path, text);
  }
  if (extension_of(path) != ".npy") return invalid(kOneTensorFormats);
  LG_ASSIGN_OR_RETURN(const std::string header, npy_header(tensor));
  return write_file(path, std::array<std::string_view, 2>{header, bytes_of(tensor)});
}

absl::StatusOr<Tensors> load_many(const std::filesystem::path& path) {
  if (!holds_named_tensors(path)) return invalid(kManyTensorFormats);
  if (extension_of(path) == ".npz") return read_npz(path);
  LG_ASSIGN_OR_RETURN(const Bytes file, read_file(path));
  return parse_safetensors(file);
}

absl::Status save_many(const Tensors& tensors, const std::filesystem::path& path) {
  if (!holds_named_tensors(path)) return invalid(kManyTensorFormats);
  Tensors dense;
  for (const auto& [name, tensor] : tensors) {
    dense.set(name, tensor.dense());
    LG_RETURN_IF_ERROR(in_context(str("tensor '", name, "'"), dense[name].status()));
  }
  return extension_of(path) == ".npz" ? write_npz(dense, path) : write_safetensors(dense, path);
}

}  // namespace

bool holds_named_tensors(const std::filesystem::path& path) {
  return extension_of(path) == ".npz" || extension_of(path) == ".safetensors";
}

absl::StatusOr<Tensor> load_tensor(const std::filesystem::path& path) {
  return in_context(path.string(), load_one(path));
}

absl::Status save_tensor(const Tensor& tensor, const std::filesystem::path& path) {
  return in_context(path.string(), save_one(tensor.dense(), path));
}

absl::StatusOr<Tensors> load_tensors(const std::filesystem::path& path) {
  return in_context(path.string(), load_many(path));
}

absl::Status save_tensors(const Tensors& tensors, const std::filesystem::path& path) {
  return in_context(path.string(), save_many(tensors, path));
}

absl::StatusOr<Table> load_table(const std::filesystem::path& path) {
  LG_ASSIGN_OR_RETURN(const Bytes file, in_context(path.string(), read_file(path, Keeping::brief)));
  return in_context(path.string(), parse_table(file.view(), false));
}

absl::Status save_table(const Table& table, const std::filesystem::path& path) {
  const char delimiter = delimiter_of(path);
  if (delimiter != ',' && delimiter != '\t')
    return invalid(path.string(), ": a table's name must end in .csv or .tsv");
  LG_ASSIGN_OR_RETURN(const std::string text,
                      in_context(path.string(), format_table(table, delimiter, true)));
  return in_context(path.string(), write_file(path, text));
}

absl::Status append_table(const Table& table, const std::filesystem::path& path) {
  LG_ASSIGN_OR_RETURN(const std::string text, format_table(table, delimiter_of(path), false));
  return in_context(path.string(), append_to_file(path, text));
}

}  // namespace lazygrad
