// What graph-dump does.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <vector>

#include "absl/status/statusor.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {

struct DumpOptions {
  std::filesystem::path file, output = {}, other = {};
  std::string entry = {}, format = "text";
  SessionOptions session = {};
  Sizes sizes = {};
  bool plan = false, colour = false;
};

std::vector<std::string> dump_formats();
// Gives whether there is another graph, and it differs.
absl::StatusOr<bool> dump(const DumpOptions& options, std::ostream& out);

}  // namespace lazygrad
