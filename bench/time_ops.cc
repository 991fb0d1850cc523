// Times each sample of the op table, forward and backward, and prints a line of JSON for each.
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "bench/timing.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/tools/selftest/samples.h"

ABSL_FLAG(int64_t, elements, 10000, "About how many the largest argument has");
ABSL_FLAG(std::vector<std::string>, only, {}, "The samples to time; by default, all");
ABSL_FLAG(bool, profile, false, "Print the time of each kernel");

namespace {

using namespace lazygrad;  // NOLINT(google-build-using-namespace)

void time_sample(const Sample& sample) {
  const Graph g;
  const Nodes inputs = sample.add_inputs(g, DType::f32);
  Entry entry{.mode = Mode::training};
  Nodes ys, xs;
  for (const Node& y : sample.build(inputs)) {
    entry.outputs.emplace_back(str(entry.outputs.size()), y);
    if (is_float(y.dtype())) ys.push_back(y);
  }
  std::ranges::copy_if(inputs, std::back_inserter(xs),
                       [](const Node& x) { return is_float(x.dtype()); });
  for (const Node& slope : ys.empty() ? Nodes() : vjp(ys, xs, ys))
    entry.outputs.emplace_back(str(entry.outputs.size()), slope);
  g.add_entry("all", entry);

  int64_t per_row = 1;
  for (const Node& x : inputs) {
    if (!x.shape().is_known())
      per_row = std::max(per_row, x.shape().count().substitute({{"n", 1}}).size());
  }
  const Tensors feeds =
      sample.feeds(DType::f32, std::max<int64_t>(absl::GetFlag(FLAGS_elements) / per_row, 2));
  Session session =
      Session::create(g, {.threads = 1, .profile = absl::GetFlag(FLAGS_profile)}).value();
  nlohmann::json line = {
      {"name", sample.name},
      {"seconds", seconds_per_call([&] { session.run("all", feeds).value(); }, 0)}};
  for (auto argument = sample.arguments.begin(); const auto& [name, feed] : feeds) {
    line["arguments"].push_back(
        {feed.shape().sizes(), argument->low, argument->high, str(feed.dtype())});
    ++argument;
  }
  std::cout << line << std::endl;
  if (absl::GetFlag(FLAGS_profile)) std::cerr << session.profile();
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::vector<std::string> only = absl::GetFlag(FLAGS_only);
  for (const Sample& sample : op_samples()) {
    if (only.empty() || std::ranges::count(only, sample.name) > 0) time_sample(sample);
  }
}
