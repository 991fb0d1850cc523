#include "tests/support.h"

#include <sys/wait.h>

#include <cstring>
#include <fstream>

namespace lazygrad {
namespace {

absl::StatusOr<Tensor> evaluate_on(const SessionOptions& engine, const Node& node,
                                   std::optional<Mode> mode) {
  LG_RETURN_IF_ERROR(node.status());
  LG_ASSIGN_OR_RETURN(Session session, Session::create(node.graph(), engine));
  return session.eval(node, {}, mode);
}

}  // namespace

std::vector<SessionOptions> all_engines() {
  return {{},
          {.reuse_buffers = false},
          {.optimize = false},
          {.optimize = false, .reuse_buffers = false},
          {.device = "reference"},
          {.device = "reference", .optimize = false}};
}

std::string name_of(const SessionOptions& engine) {
  return engine.device + (engine.optimize ? "" : ", not optimized") +
         (engine.reuse_buffers ? "" : ", no reuse");
}

testing::AssertionResult is_near(const Tensor& found, const Reals& expected, Tolerance tolerance) {
  const absl::Status status = compare(found, expected, tolerance);
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.message();
}

testing::AssertionResult has_same_bits(const Tensors& a, const Tensors& b) {
  if (a.size() != b.size())
    return testing::AssertionFailure() << a.names() << " against " << b.names();
  for (const auto& [name, tensor] : a) {
    const Tensor first = tensor.dense(), second = b[name].dense();
    if (!first.status().ok() || !second.status().ok() || first.dtype() != second.dtype() ||
        first.shape() != second.shape() ||
        !std::equal(first.bytes(), first.bytes() + first.byte_size(), second.bytes())) {
      return testing::AssertionFailure() << "'" << name << "' differs:\n"
                                         << first << "\n"
                                         << second;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult computes(const Node& node, const Reals& expected, Tolerance tolerance,
                                  std::optional<Mode> mode) {
  for (const SessionOptions& engine : all_engines()) {
    const absl::StatusOr<Tensor> found = evaluate_on(engine, node, mode);
    testing::AssertionResult result =
        is_near(found.value_or(Tensor(found.status())), expected, tolerance);
    if (!result) return result << " (on " << name_of(engine) << ")";
  }
  return testing::AssertionSuccess();
}

absl::Status failure_of(const Node& node, std::optional<Mode> mode) {
  absl::Status first = evaluate_on({}, node, mode).status();
  for (const SessionOptions& engine : all_engines()) {
    if (evaluate_on(engine, node, mode).status() != first) return absl::OkStatus();
  }
  return first;
}

Node given(const Graph& graph, const Tensor& values) {
  return graph.variable(str("given", graph.variables().size()), graph.constant(values));
}

Node given(const Graph& graph, const Shape& shape, const Reals& values, DType dtype) {
  return given(graph, Tensor::of(shape, values).to(dtype));
}

Node given(const Graph& graph, const Reals& values, DType dtype) {
  return given(graph, {values.size()}, values, dtype);
}

Node slope(const Node& y, const Node& x) { return gradient(reduce_sum(y), x); }

std::filesystem::path temporary(const std::string& name) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) / "lazygrad" / test.test_suite_name() / test.name();
  std::filesystem::create_directories(folder);
  return folder / name;
}

std::filesystem::path file_with(const std::string& name, std::string_view contents) {
  std::ofstream(temporary(name), std::ios::binary) << contents;
  return temporary(name);
}

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

bool succeeds_in_child(const std::function<bool()>& f) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(f() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace lazygrad
