// What both commands do with their command line and their errors.
#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <optional>

#include "absl/status/status.h"
#include "lazygrad/graph/dim.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/graph/version.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {

inline constexpr int kExitFailure = 1, kExitUsage = 2, kExitInterrupted = 130;

// The exit status, if the command line is wrong or only asks for help.
inline std::optional<int> parse_arguments(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " + kVersion);
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
}

// An option that may be repeated, each time with NAME=VALUE. `take` says whether that is valid.
inline void add_pairs_option(
    CLI::App& app, const std::string& flag, const std::string& form, const std::string& help,
    const std::function<bool(const std::string& name, const std::string& value)>& take) {
  const auto read = [=](const std::vector<std::string>& items) {
    for (const std::string& item : items) {
      const size_t equals = item.rfind('=');
      if (equals == std::string::npos || !take(item.substr(0, equals), item.substr(equals + 1)))
        throw CLI::ValidationError(flag, str("'", item, "' is not ", form));
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, read, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

inline void add_sizes_option(CLI::App& app, Sizes& sizes, const std::string& help) {
  add_pairs_option(app, "--dim", "NAME=SIZE", help,
                   [&](const std::string& name, const std::string& size) {
                     return CLI::detail::lexical_cast(size, sizes[name]) && sizes[name] >= 0;
                   });
}

inline void add_device_options(CLI::App& app, SessionOptions& options) {
  app.add_option("--device", options.device,
                 "One or more that 'lazygrad devices' lists, or a plugin's path")
      ->capture_default_str();
  app.add_flag("!--no-fallback", options.allow_fallback, "Fail where the device cannot run a node");
  add_pairs_option(app, "--pin", "NAME=DEVICE", "Where to run a named node or a layer",
                   [&](const std::string& name, const std::string& device) {
                     return options.pins.emplace(name, device).second;
                   });
}

inline int report(const char* command, absl::Status status, int failure = kExitFailure) {
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << command << ": " << escaped({status.message().data(), status.message().size()})
            << '\n';
  return absl::IsCancelled(status) ? kExitInterrupted : failure;
}

}  // namespace lazygrad
