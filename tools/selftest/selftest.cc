#include "lazygrad/tools/selftest/selftest.h"

#include <cmath>
#include <set>

#include "absl/strings/str_join.h"
#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/offload/loader.h"
#include "lazygrad/tools/selftest/compare.h"
#include "lazygrad/tools/selftest/samples.h"

namespace lazygrad {
namespace {

absl::StatusOr<Tensors> run_once(const Graph& graph, const Tensors& feeds,
                                 const SessionOptions& options) {
  LG_ASSIGN_OR_RETURN(Session session, Session::create(graph, options));
  return session.run("all", feeds);
}

class Suite {
 public:
  Suite(SessionOptions options, DType narrowest, std::ostream& out)
      : options_(std::move(options)), narrowest_(narrowest), out_(out) {}

  absl::Status run() {
    for (const Sample& sample : op_samples()) {
      for (const DType dtype :
           {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i32, DType::i64, DType::u8}) {
        const Graph graph({.default_dtype = is_float(dtype) ? dtype : DType::f32});
        graph.add_entry("all",
                        {.outputs = results_and_gradients(sample, sample.add_inputs(graph, dtype)),
                         .mode = Mode::training});
        against_reference(str(sample.name, " in ", dtype), graph, sample.feeds(dtype, 5), dtype);
      }
    }
    special_values();
    large_integers();
    dropout_masks();
    record("training", training());
    for (const auto& [reason, ops] : refusals_)
      out_ << "refused, since " << reason << ": " << absl::StrJoin(ops, ", ") << '\n';
    out_ << options_.device << ": " << passed_ << " passed, " << refused_ << " refused, " << failed_
         << " failed\n";
    return failed_ == 0 && passed_ > 0 ? absl::OkStatus()
                                       : absl::InternalError("the device fails the test");
  }

 private:
  void record(const std::string& name, const absl::Status& status) {
    if (status.ok()) {
      ++passed_;
    } else if (const std::optional<Refusal> refusal = refusal_in(status)) {
      refusals_[refusal->reason].insert(refusal->op);
      ++refused_;
    } else {
      out_ << "FAILED " << name << ": " << escaped(std::string(status.message())) << std::endl;
      ++failed_;
    }
  }

  void against_reference(const std::string& name, const Graph& graph, const Tensors& feeds,
                         DType dtype) {
    const absl::StatusOr<Tensors> expected = run_once(graph, feeds, {.device = "reference"});
    if (!expected.ok()) return;  // The op does not take that dtype.
    const absl::StatusOr<Tensors> found = run_once(graph, feeds, options_);
    record(name, found.ok() ? compare(*found, *expected, dtype == DType::f32 ? narrowest_ : dtype)
                            : found.status());
  }

  // Vector libraries often lose a NaN, or go wrong at the ends of the range.
  void special_values() {
    const std::vector<std::pair<const char*, std::function<Node(const Node&)>>> cases = {
        {"exp", [](const Node& x) { return exp(x); }},
        {"log", [](const Node& x) { return log(x); }},
        {"sqrt", [](const Node& x) { return sqrt(x); }},
        {"tanh", [](const Node& x) { return tanh(x); }},
        {"sigmoid", [](const Node& x) { return sigmoid(x); }},
        {"relu", [](const Node& x) { return relu(x); }},
        {"minimum", [](const Node& x) { return minimum(1, x); }},
        {"reduce_max", [](const Node& x) { return reduce_max(x, 1); }},
        {"reduce_min", [](const Node& x) { return reduce_min(x, 1); }},
        {"max_pool1d", [](const Node& x) { return max_pool1d(unsqueeze(x, 0), 2); }},
        {"softmax", [](const Node& x) { return softmax(x); }},
        {"multiply", [](const Node& x) { return x * 0; }},
        {"less", [](const Node& x) { return stack({x < 0, x <= 0, x >= 0, equal(x, x)}, 0); }},
        {"maximum",
         [](const Node& x) { return stack({maximum(x, 0), maximum(-x, flip(x, 0))}, 0); }},
        {"clip", [](const Node& x) { return clip(x, 0, 6); }},
        {"gelu", [](const Node& x) { return gelu(x); }},
        {"erf", [](const Node& x) { return erf(x); }},
        {"where", [](const Node& x) { return where(x < 1, x, 0); }},
        {"cast", [](const Node& x) { return cast(x, DType::i32); }},
    };
    const Tensor values =
        Tensor::of<float>({5, 2}, {NAN, 1, 1, NAN, INFINITY, 0, -INFINITY, -1, 200, -200});
    for (const auto& [name, op] : cases) {
      const Graph graph;
      graph.add_entry("all",
                      {.outputs = {{"y", op(graph.input("x", DType::f32, values.shape()))}}});
      against_reference(str(name, " of special values"), graph, {{"x", values}}, DType::f32);
    }
  }

  // Some devices compute integers in f32.
  void large_integers() {
    for (const auto op : {add, subtract, multiply, maximum, equal, less}) {
      const Graph graph;
      const Node x = graph.input("x", DType::i32, {4}),
                 y = op(x, graph.input("y", DType::i32, {4}));
      graph.add_entry("all",
                      {.outputs = {{"result", y.value().node->is("maximum") ? reduce_max(y) : y}}});
      against_reference(str(y.value().node->op->name, " of large integers"), graph,
                        {{"x", Tensor::of<int32_t>({4}, {(1 << 24) + 1, 1 << 24, INT32_MAX, -7})},
                         {"y", Tensor::of<int32_t>({4}, {3, (1 << 24) + 1, 1, INT32_MIN})}},
                        DType::i32);
    }
  }

  // The long ones take more than one turn of the threads that DropOutV3 deals its elements to.
  void dropout_masks() {
    for (const DType dtype : {DType::f32, DType::f16}) {
      for (const int64_t count : {8, 30, 31, 32, 700'001, 1'300'000}) {
        for (const double p : count == 30 ? std::vector{0.0, 0.5, 1.0} : std::vector{0.5}) {
          const Graph graph;
          const Dropped dropped =
              dropout_with_mask(graph.input("x", dtype, {count}), p, 1234, count == 32 ? 4 : 0);
          graph.add_entry("all", {.outputs = {{"y", dropped.y}, {"mask", dropped.mask}}});
          against_reference(str("the DropOutV3 mask of ", count, " ", dtype, " at p = ", p), graph,
                            {{"x", random_tensor({count}, 0, dtype)}}, dtype);
        }
      }
    }
  }

  absl::Status training() const {
    const Graph g;
    const Node x = g.input("x", DType::f32, {16, 1, 8, 8}), y = g.input("y", DType::i64, {16});
    Node h = max_pool2d(relu(nn::Conv2d(g, "first", 1, 4, 3, {.padding = 1})(x)), 2);
    h = dropout(flatten(tanh(nn::Conv2d(g, "second", 4, 6, 3)(h)), 1), 0.1);
    const Node loss = nn::cross_entropy(nn::Linear(g, "head", 24, 4)(h), y);
    g.add_entry("train", {.outputs = {{"loss", loss}},
                          .updates = nn::adam({.learning_rate = 0.01}).minimize(loss)});
    const Tensors feeds = {{"x", random_tensor(x.shape(), 1)},
                           {"y", random_tensor(y.shape(), 2, DType::i64, 0, 4)}};
    LG_ASSIGN_OR_RETURN(Session tested, Session::create(g, options_));
    LG_ASSIGN_OR_RETURN(Session reference, Session::create(g, {.device = "reference"}));
    for (int step = 1; step <= 20; ++step) {
      LG_ASSIGN_OR_RETURN(const Tensors found, tested.run("train", feeds));
      LG_ASSIGN_OR_RETURN(const Tensors expected, reference.run("train", feeds));
      LG_RETURN_IF_ERROR(in_context(str("the loss of step ", step),
                                    compare(found["loss"], expected["loss"].to_vector<double>(),
                                            {narrowest_ == DType::f32 ? 1e-4 : 5e-2})));
    }
    return absl::OkStatus();
  }

  const SessionOptions options_;
  const DType narrowest_;  // What the device computes f32 in.
  std::ostream& out_;
  int passed_ = 0, refused_ = 0, failed_ = 0;
  std::map<std::string, std::set<std::string>> refusals_;
};

}  // namespace

absl::Status selftest(SessionOptions options, std::ostream& out) {
  options.allow_fallback = false;
  LG_RETURN_IF_ERROR(Session::create(Graph(), options).status());
  LG_ASSIGN_OR_RETURN(const std::vector<DeviceRequest> requests, parse_devices(options.device));
  const std::string precision =
      find_device(requests[0].name).value_or(PluginDevice()).info.precision;
  if (!precision.empty()) out << options.device << ": " << precision << '\n';
  DType narrowest = DType::f32;
  for (const DType half : {DType::f16, DType::bf16}) {
    if (precision.find(str("f32 in ", half)) != std::string::npos) narrowest = half;
  }
  return Suite(std::move(options), narrowest, out).run();
}

}  // namespace lazygrad
