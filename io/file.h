// Reading whole files, and replacing them so that a crash leaves the old or the new.
#pragma once

#include <unistd.h>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "lazygrad/graph/memory.h"

namespace lazygrad {

// A file's contents, which tensors may go on sharing.
struct Bytes {
  Memory memory;
  size_t size = 0;

  static absl::StatusOr<Bytes> uninitialized(size_t size);
  char* data() const { return reinterpret_cast<char*>(memory.get()); }
  std::string_view view() const { return {data(), size}; }
};

// Bytes that are kept are mapped only when they must be, since the file may change meanwhile.
enum class Keeping { kept, brief };

// A large file is mapped, so that it may exceed the memory. Writing to the bytes never changes it.
absl::StatusOr<Bytes> read_file(const std::filesystem::path& path,
                                Keeping lifetime = Keeping::kept);

// The system calls that saving relies on, so that tests can make them fail.
struct FileCalls {
  std::function<ssize_t(int, const void*, size_t)> write = ::write;
  std::function<int(int)> sync = ::fsync, close = ::close;
};

absl::Status write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces,
                        const FileCalls& calls = {});
inline absl::Status write_file(const std::filesystem::path& path, std::string_view contents) {
  return write_file(path, std::span(&contents, 1));
}

// Adds all of `contents` to the end, or none.
absl::Status append_to_file(const std::filesystem::path& path, std::string_view contents);

// Replaces a file for a library that wants to open the file itself: `fill` gets a temporary one.
using FillFile =
    std::function<absl::Status(int descriptor, const std::filesystem::path& temporary)>;
absl::Status replace_file(const std::filesystem::path& path, const FillFile& fill,
                          const FileCalls& calls = {});

std::string extension_of(const std::filesystem::path& path);  // In lower case, with its dot.

}  // namespace lazygrad
