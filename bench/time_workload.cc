// Times one workload through Session::run, and prints the figures as JSON.
#include <sys/resource.h>

#include <iostream>
#include <random>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "bench/timing.h"
#include "bench/workloads.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/runtime/flops.h"
#include "lazygrad/runtime/passes/passes.h"

ABSL_FLAG(std::string, workload, "regress", "Its name");
ABSL_FLAG(int, threads, 1, "0 for all cores");
ABSL_FLAG(double, seconds, 1, "How long to measure");
ABSL_FLAG(std::string, export_to, "",
          "Instead of timing, write the weights, batches and first outputs here");
ABSL_FLAG(int, batch_slices, 0, "Force that many; 1 keeps the batch whole");
ABSL_FLAG(bool, mixed_precision, false, "Multiply in bf16, where the CPU can");
ABSL_FLAG(bool, profile, false, "Print the time of each kernel");

namespace {

using namespace lazygrad;  // NOLINT(google-build-using-namespace)

constexpr int kBatches = 4, kCheckedSteps = 4;

std::vector<Tensors> random_batches(const Graph& graph) {
  std::mt19937 engine(0);  // NOLINT(cert-*): the same data in every run.
  std::vector<Tensors> batches(kBatches);
  for (Tensors& batch : batches) {
    for (const NodePtr& input : inputs_of(*graph.state().find_entry("step").value())) {
      Tensor values = Tensor::zeros(input->shape());
      std::uniform_real_distribution<float> draw(is_float(input->dtype()) ? -1 : 0,
                                                 is_float(input->dtype()) ? 1 : 9.99F);
      for (float& value : values.data<float>()) value = draw(engine);
      batch.set(input->get<std::string>("name"), values.to(input->dtype()));
    }
  }
  return batches;
}

void export_workload(const Graph& graph, const std::string& path) {
  Session session = Session::create(graph).value();
  const std::vector<Tensors> batches = random_batches(graph);
  const Tensors variables = session.variables().value();
  Tensors file;
  for (const Node& variable : graph.trainable_variables())
    file.set("weight/" + variable.name(), variables[variable.name()]);
  for (int i = 0; i < kCheckedSteps; ++i) {
    for (const auto& [name, feed] : batches[i]) file.set(str("batch", i, "/", name), feed);
    file.set(str("output", i), session.run("step", batches[i]).value().begin()->second);
  }
  if (const absl::Status saved = save_tensors(file, path); !saved.ok()) std::cerr << saved << '\n';
}

double product_flops(const Graph& graph) {
  Values roots = to_values(merge_scans(graph, graph.state().find_entry("step").value()->roots()));
  roots = to_values(expand_composites(graph, roots, [](const NodePtr&) { return false; }));
  for (const auto pass : {simplify, merge_duplicates, project_tables})
    roots = to_values(pass(graph, roots));
  return FlopCounter{.graph = graph, .products_only = true}.of_all(roots);
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::string name = absl::GetFlag(FLAGS_workload), path = absl::GetFlag(FLAGS_export_to);
  const Graph graph = build_workload(name, path.empty());
  if (!graph.status().ok()) {
    std::cerr << graph.status() << '\n';
    return 1;
  }
  if (!path.empty()) {
    export_workload(graph, path);
    return 0;
  }
  const std::vector<Tensors> batches = random_batches(graph);
  std::optional<Session> session;
  size_t count = 0;
  const auto step = [&] { session->run("step", batches[count++ % kBatches]).value(); };
  const double first = seconds_for([&] {
    session = Session::create(graph, {.threads = absl::GetFlag(FLAGS_threads),
                                      .profile = absl::GetFlag(FLAGS_profile),
                                      .batch_slices = absl::GetFlag(FLAGS_batch_slices),
                                      .mixed_precision = absl::GetFlag(FLAGS_mixed_precision)})
                  .value();
    step();
  });
  double each = 0;
  if (name == "infer") {
    Tensor row = batches[0]["x"].clone();
    BoundEntry bound = session->bind("step", {{"x", row}}).value();
    each = seconds_per_call(
        [&] {
          batches[count++ % kBatches].begin()->second.copy_to(row.bytes(), DType::f32);
          bound.run().IgnoreError();
        },
        absl::GetFlag(FLAGS_seconds));
  } else {
    each = seconds_per_call(step, absl::GetFlag(FLAGS_seconds));
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  if (absl::GetFlag(FLAGS_profile)) std::cerr << session->profile();
  std::cout << R"({"seconds": )" << each << R"(, "first_step": )" << first << R"(, "flops": )"
            << product_flops(graph) << R"(, "peak_kilobytes": )" << usage.ru_maxrss << "}\n";
}
