// Tensors and tables in files. The name picks the format; saving replaces the file in one step.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lazygrad/graph/tensors.h"

namespace lazygrad {

// .npy; IDX (.idx or -ubyte, perhaps with .gz); or numbers in .csv, .tsv or .txt, which load as an
// f64 matrix.
absl::StatusOr<Tensor> load_tensor(const std::filesystem::path& path);
absl::Status save_tensor(const Tensor& tensor, const std::filesystem::path& path);

// .npz or .safetensors.
absl::StatusOr<Tensors> load_tensors(const std::filesystem::path& path);
absl::Status save_tensors(const Tensors& tensors, const std::filesystem::path& path);
bool holds_named_tensors(const std::filesystem::path& path);

// Delimited text by column: i64 if all its numbers are whole, else f64 with NaN for empty cells.
// A column of words becomes indices into its labels, which are sorted. Without a header, the
// columns are named "0", "1" and so on.
struct Table {
  Tensors columns;
  std::map<std::string, std::vector<std::string>> labels;
};
absl::StatusOr<Table> load_table(const std::filesystem::path& path);
// As .csv or .tsv, with a header unless the names are 0, 1 and so on. The columns are vectors of
// one length.
absl::Status save_table(const Table& table, const std::filesystem::path& path);

}  // namespace lazygrad
