// ONNX's own node tests, and models that go out and come back.
#include <set>

#include "lazygrad/io/onnx/model.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

using std::string_literals::operator""s;

constexpr char kNodeTests[] = "/usr/share/libonnx-testdata/data/node";

// A test's inputs or outputs, under the model's names for them.
template <class Values>
std::vector<onnx::TensorProto> test_data(const std::filesystem::path& folder,
                                         const std::string& kind, const Values& values) {
  std::vector<onnx::TensorProto> tensors;
  for (const onnx::ValueInfoProto& value : values) {
    const std::string bytes =
        contents_of(folder / "test_data_set_0" / str(kind, "_", tensors.size(), ".pb"));
    onnx::TensorProto& tensor = tensors.emplace_back();
    if (!value.type().has_tensor_type()) continue;
    tensor.ParseFromString(bytes);
    tensor.set_name(value.name());
    tensor.set_data_type(value.type().tensor_type().elem_type());  // NumPy stored bf16 as u16.
  }
  return tensors;
}

// Gives why the model is refused, or nothing once it has checked the outputs.
std::optional<std::string> run_node_test(const std::filesystem::path& folder) {
  onnx::ModelProto model;
  model.ParseFromString(contents_of(folder / "model.onnx"));
  const std::vector<onnx::TensorProto> inputs = test_data(folder, "input", model.graph().input());
  for (size_t i = 0; i < inputs.size(); ++i) {
    // The CastLike tests declare `like` with a shape that their data does not have.
    if (inputs[i].name() != "like") continue;
    auto& shape = *model.mutable_graph()
                       ->mutable_input(static_cast<int>(i))
                       ->mutable_type()
                       ->mutable_tensor_type()
                       ->mutable_shape();
    shape.clear_dim();
    for (const int64_t size : inputs[i].dims()) shape.add_dim()->set_dim_value(size);
  }
  absl::StatusOr<Graph> graph = onnx::import_model(model, folder);
  if (!graph.ok()) {  // Shapes cannot depend on data, so integer inputs become constants.
    for (const onnx::TensorProto& input : inputs) {
      if (input.data_type() == onnx::TensorProto::INT64 ||
          input.data_type() == onnx::TensorProto::INT32)
        *model.mutable_graph()->add_initializer() = input;
    }
    graph = onnx::import_model(model, folder);
  }
  if (!graph.ok()) return std::string(graph.status().message());
  onnx::TensorReader reader(folder);
  Tensors feeds;
  for (const onnx::TensorProto& input : inputs) {
    if (graph->find(input.name()).ok()) feeds.set(input.name(), reader.read(input).value());
  }
  const absl::StatusOr<Tensors> outputs = Session::create(*graph).value().run("predict", feeds);
  EXPECT_OK(outputs);
  for (const onnx::TensorProto& output : test_data(folder, "output", model.graph().output())) {
    const Tensor expected = reader.read(output).value(),
                 found = outputs.value_or(Tensors())[output.name()];
    EXPECT_EQ((Type{found.dtype(), found.shape()}), (Type{expected.dtype(), expected.shape()}));
    // ONNX's own tolerance. Its bf16 answers are truncated, where the specification now rounds.
    const Tolerance tolerance =
        expected.dtype() == DType::bf16 ? Tolerance{0x1p-7} : Tolerance{1e-3, 1e-3};
    EXPECT_TRUE(is_near(found, expected.to_vector<double>(),
                        is_float(expected.dtype()) ? tolerance : kExactly));
  }
  return std::nullopt;
}

TEST(Onnx, PassesItsNodeTestsOrRefusesByName) {
  int passed = 0, refused = 0;
  for (const std::filesystem::path& folder :
       std::set(std::filesystem::directory_iterator(kNodeTests), {})) {
    SCOPED_TRACE(folder.filename());
    const std::optional<std::string> refusal = run_node_test(folder);
    ++(refusal ? refused : passed);
    if (refusal) {
      EXPECT_THAT(*refusal, testing::ContainsRegex(
                                "^(these ONNX ops are not supported: |[A-Z][A-Za-z]+ '|input ')"));
    }
  }
  std::cout << passed << " of ONNX's node tests pass, and " << refused << " are refused\n";
  EXPECT_GE(passed, 700);
}

TEST(Onnx, EachOpComesBackOrIsRefusedByName) {
  std::set<std::string> refused;
  for (const Sample& sample : op_samples()) {
    SCOPED_TRACE(sample.name);
    const Graph g;
    Entry predict;
    for (const Node& y : sample.build(sample.add_inputs(g, DType::f32)))
      predict.outputs.emplace_back(str("y", predict.outputs.size()), y);
    g.add_entry("predict", predict);
    if (const absl::Status exported = export_onnx(g, "predict", temporary("model.onnx"));
        !exported.ok()) {
      EXPECT_ERROR(exported, "cannot be exported to ONNX: ");
      refused.insert(sample.name);
      continue;
    }
    absl::StatusOr<Session> imported = Session::load(temporary("model.onnx"));
    ASSERT_OK(imported);
    for (const int64_t n : {3, 5}) {
      Tensors feeds;
      for (const auto& [name, feed] : sample.feeds(DType::f32, n)) {
        if (imported->graph().find(name).ok()) feeds.set(name, feed);
      }
      const absl::StatusOr<Tensors> outputs = imported->run("predict", feeds);
      EXPECT_OK(outputs);
      const Tensors found = outputs.value_or(Tensors()),
                    expected = Session::create(g).value().run("predict", feeds).value();
      for (const auto& [name, y] : expected)
        EXPECT_TRUE(is_near(found[name], y.to_vector<double>(), {1e-5, 1})) << name;
    }
  }
  EXPECT_THAT(refused, testing::ElementsAre("atan2", "cumprod", "eye", "linalg_cholesky",
                                            "linalg_log_determinant", "linalg_solve", "random",
                                            "random_choice", "random_dropout_with_mask"));
}

class OnnxModel : public testing::Test {
 protected:
  void SetUp() override {
    const Graph g;
    const Node hidden = nn::BatchNorm(
        g, "norm", 4)(nn::Linear(g, "body", 3, 4)(g.input("x", DType::f32, {"batch", 3})));
    g.add_entry("predict", {{{"y", dropout(relu(hidden), 0.5)}}});
    ASSERT_OK(export_onnx(g, "predict", temporary("model.onnx")));
    model.ParseFromString(contents_of(temporary("model.onnx")));
  }
  absl::StatusOr<Graph> reloaded() const {
    return load_graph(file_with("model.onnx", model.SerializeAsString()));
  }

  onnx::ModelProto model;
};

TEST_F(OnnxModel, TrainsWithAFrozenBodyAndANewHead) {
  const Graph g = reloaded().value();
  EXPECT_EQ(g.find("x").shape(), (Shape{"batch", 3}));
  EXPECT_THAT(g.trainable_variables("norm."), testing::SizeIs(2));
  nn::freeze(g, "body.");
  const Node loss = nn::l2_loss(nn::Linear(g, "head", 4, 1)(g.find("y")), 1);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam({0.05}).minimize(loss)});
  Session session = Session::create(g).value();
  const Tensor before = session.variables().value()["body.weight"];
  EXPECT_LT(nn::fit(session, {{"x", random_tensor({64, 3}, 0)}}, {.epochs = 100})
                .value()["loss"]
                .to_vector<double>()
                .back(),
            1e-2);
  EXPECT_TRUE(has_same_bits({{"", before}}, {{"", session.variables().value()["body.weight"]}}));
  EXPECT_ERROR(export_onnx(g, "predict", temporary("stale.onnx")), "Session::snapshot");
  EXPECT_ERROR(export_onnx(session.snapshot().value(), "train", temporary("train.onnx")),
               "only inference");
}

TEST_F(OnnxModel, OneErrorListsAllTheMissingOps) {
  model.mutable_graph()->add_node()->set_op_type("Unique");
  model.mutable_graph()->add_node()->set_op_type("NonZero");
  model.mutable_graph()->mutable_node(0)->set_domain("com.example");
  EXPECT_ERROR(reloaded(), "not supported: NonZero, Unique, com.example.");
}

TEST_F(OnnxModel, WhatMayChangeTheMeaningIsRefused) {
  model.mutable_graph()->mutable_node(0)->add_attribute()->set_name("novel");
  EXPECT_ERROR(reloaded(), "the attribute 'novel' is not supported");
  model.mutable_opset_import(0)->set_version(24);
  EXPECT_ERROR(reloaded(), "its opset is 24");
  EXPECT_ERROR(load_graph(file_with("empty.onnx", "")), "not an ONNX model");
}

TEST_F(OnnxModel, ExternalDataIsReadOnlyFromItsOwnFolder) {
  onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  const Tensor expected = eval(reloaded().value().find(weight.name())).value();
  const std::filesystem::path inside = file_with("weights.data", weight.raw_data()),
                              outside = temporary("../outside.data");
  std::filesystem::copy_file(inside, outside, std::filesystem::copy_options::overwrite_existing);
  std::filesystem::remove(temporary("link.data"));
  std::filesystem::create_symlink(outside, temporary("link.data"));
  weight.clear_raw_data();
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  weight.add_external_data()->set_key("location");
  const auto reloaded_from = [&](const std::string& location) {
    weight.mutable_external_data(0)->set_value(location);
    return reloaded();
  };
  EXPECT_TRUE(
      has_same_bits({{"", eval(reloaded_from("weights.data").value().find(weight.name())).value()}},
                    {{"", expected}}));
  for (const std::string& location : {"../outside.data"s, outside.string(), "link.data"s})
    EXPECT_ERROR(reloaded_from(location), "outside the model's folder");
  EXPECT_ERROR(reloaded_from("missing.data"), "missing.data: cannot open");
}

}  // namespace
}  // namespace lazygrad
