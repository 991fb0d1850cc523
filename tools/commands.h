// What the subcommands of lazygrad do.
#pragma once

#include <iosfwd>

#include "lazygrad/nn/fit.h"

namespace lazygrad {

struct Command {
  std::filesystem::path file, output;
  std::string entry;
  std::vector<std::string> inputs, validation;  // Each NAME=DATA.
  SessionOptions session;
  nn::FitOptions fit;
  Sizes sizes;
  double seconds = 1;
};

absl::Status run_command(const Command& command, std::ostream& out);
absl::Status train_command(const Command& command);
absl::Status bench_command(const Command& command, std::ostream& out);
absl::Status convert_command(const Command& command);
void devices_command(std::ostream& out);

}  // namespace lazygrad
