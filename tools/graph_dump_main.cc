#include <unistd.h>

#include "lazygrad/tools/command_line.h"
#include "lazygrad/tools/dump/dump.h"

int main(int argc, char** argv) {
  CLI::App app("Shows what a saved lazygrad graph holds.", "graph-dump");
  app.footer(
      "Examples:\n  graph-dump model.lgraph --format stats\n"
      "  graph-dump model.lgraph --entry predict --format svg -o model.svg\n"
      "  graph-dump model.lgraph --entry train --plan --dim batch=64\n"
      "  graph-dump before.lgraph --diff after.lgraph");
  lazygrad::DumpOptions options;
  app.add_option("FILE", options.file, "The graph: .lgraph, .txtpb or .onnx")->required();
  CLI::Option* const entry =
      app.add_option("--entry", options.entry, "Show only what this entry needs");
  CLI::Option* const format = app.add_option("--format", options.format)
                                  ->capture_default_str()
                                  ->check(CLI::IsMember(lazygrad::dump_formats()));
  app.add_option("-o,--output", options.output,
                 "Write here, by default in the format that the name ends with");
  CLI::Option* const plan = app.add_flag("--plan", options.plan,
                                         "Show the entry's kernels, their devices and its memory");
  plan->needs(entry)->excludes(format);
  lazygrad::add_sizes_option(app, options.sizes,
                             "A named size, for --plan and stats; 1 unless given");
  lazygrad::add_device_options(*app.add_option_group("For --plan"), options.session);
  app.add_option("--diff", options.other,
                 "Show how this other graph differs; exits with 1 if it does")
      ->excludes(plan, format);
  if (const std::optional<int> status = lazygrad::parse_arguments(app, argc, argv)) return *status;
  for (const std::string& name : lazygrad::dump_formats()) {
    if (format->empty() && options.output.extension() == "." + name) options.format = name;
  }
  options.colour =
      options.output.empty() && isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  const absl::StatusOr<bool> differs = lazygrad::dump(options, std::cout);
  const int status =
      lazygrad::report("graph-dump", differs.status(),
                       options.other.empty() ? lazygrad::kExitFailure : lazygrad::kExitUsage);
  return status == 0 && *differs ? 1 : status;
}
