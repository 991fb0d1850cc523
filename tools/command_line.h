// What both commands do with their command line and their errors.
#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>

#include "absl/status/status.h"
#include "lazygrad/graph/dim.h"
#include "lazygrad/graph/status.h"

namespace lazygrad {

inline constexpr int kExitFailure = 1, kExitUsage = 2, kExitInterrupted = 130;

// The exit status, if the command line is wrong or only asks for help.
inline std::optional<int> parse_arguments(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
}

inline void add_sizes_option(CLI::App& app, Sizes& sizes, const std::string& help) {
  const auto read = [&](const std::vector<std::string>& items) {
    for (const std::string& item : items) {
      const size_t equals = item.rfind('=');
      int64_t& size = sizes[item.substr(0, equals)];
      if (equals == std::string::npos ||
          !CLI::detail::lexical_cast(item.substr(equals + 1), size) || size < 0) {
        throw CLI::ValidationError("--dim", "'" + item + "' is not NAME=SIZE");
      }
    }
  };
  app.add_option_function<std::vector<std::string>>("--dim", read, help)
      ->type_name("NAME=SIZE")
      ->allow_extra_args(false);
}

inline int report(const char* command, absl::Status status, int failure = kExitFailure) {
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << command << ": " << escaped({status.message().data(), status.message().size()})
            << '\n';
  return absl::IsCancelled(status) ? kExitInterrupted : failure;
}

}  // namespace lazygrad
