// Checks many more random graphs than the tests do, and prints those that fail.
#include <unistd.h>

#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "lazygrad/graph/status.h"
#include "tests/random/checks.h"

ABSL_FLAG(uint64_t, first, 0, "The first seed");
ABSL_FLAG(uint64_t, count, 10000, "How many graphs");
ABSL_FLAG(int, most_failures, 10, "Stop after this many");
ABSL_FLAG(std::vector<std::string>, devices, {}, "Split each graph between these, instead");

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::vector<std::string> devices = absl::GetFlag(FLAGS_devices);
  const auto scratch =
      std::filesystem::temp_directory_path() / lazygrad::str("random", getpid(), ".lgraph");
  int failures = 0;
  uint64_t done = 0;
  for (; done < absl::GetFlag(FLAGS_count) && failures < absl::GetFlag(FLAGS_most_failures);
       ++done) {
    const uint64_t seed = absl::GetFlag(FLAGS_first) + done;
    const absl::Status status = devices.empty() ? lazygrad::check_random_graph(seed, scratch)
                                                : lazygrad::check_split_graph(seed, devices);
    if (status.ok()) continue;
    std::cout << status.message() << '\n' << std::endl;
    ++failures;
  }
  std::filesystem::remove(scratch);
  std::cout << done << " graphs, " << failures << " failed\n";
  return failures == 0 ? 0 : 1;
}
