// Each tensor format's reader and writer. Tensors to write are dense.
#pragma once

#include "lazygrad/io/file.h"
#include "lazygrad/io/tensor_file.h"

namespace lazygrad {

inline constexpr int kMaxExpansion =
    1032;  // Of deflated data: a header that promises more is wrong.

absl::StatusOr<Tensor> parse_npy(const Bytes& file);
absl::StatusOr<std::string> npy_header(const Tensor& tensor);

absl::StatusOr<Tensors> read_npz(const std::filesystem::path& path);
absl::Status write_npz(const Tensors& tensors, const std::filesystem::path& path);

absl::StatusOr<Tensors> parse_safetensors(const Bytes& file);
absl::Status write_safetensors(const Tensors& tensors, const std::filesystem::path& path);

absl::StatusOr<Tensor> read_idx(const std::filesystem::path& path);
absl::Status write_idx(const Tensor& tensor, const std::filesystem::path& path);

// With `numbers_only`, words and empty cells are errors.
absl::StatusOr<Table> parse_table(std::string_view bytes, bool numbers_only);
absl::StatusOr<std::string> format_table(const Table& table, char delimiter, bool with_header);
absl::Status append_table(const Table& table,
                          const std::filesystem::path& path);  // Its rows alone.
absl::StatusOr<std::string> format_matrix(const Tensor& tensor, char delimiter);

}  // namespace lazygrad
