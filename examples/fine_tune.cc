// Freezes an ONNX model, and trains a new classifier on one of its values.
#include "examples/common.h"

ABSL_FLAG(std::string, model, "model.onnx", "The model to start from");
ABSL_FLAG(std::string, features, "features", "Its value to classify, of shape [batch, width]");
ABSL_FLAG(std::string, data, "train.npz", "The model's inputs by name, and the classes as 'label'");
ABSL_FLAG(int, epochs, 10, "Passes over the data");
ABSL_FLAG(std::string, output, "fine_tuned.lgraph", "Where to save the model");

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const lg::Graph g = or_exit(lg::load_graph(absl::GetFlag(FLAGS_model)));
  const lg::Tensors data = or_exit(lg::load_tensors(absl::GetFlag(FLAGS_data)));
  const int64_t classes =
      or_exit(lg::eval(lg::reduce_max(g.constant(data["label"])))).item<int64_t>() + 1;
  nn::freeze(g, "");

  // The frozen part keeps its batch statistics, and drops nothing out.
  const lg::Node features =
      lg::with_mode(g.find(absl::GetFlag(FLAGS_features)), lg::Mode::inference);
  or_exit(features.status());
  const lg::Node logits = nn::Linear(g, "new_head", features.shape()[-1].size(), classes)(features);
  const lg::Node label = g.input("label", lg::DType::i64, {features.shape()[0]}),
                 loss = nn::cross_entropy(logits, label);
  g.add_entry("train", {.outputs = {{"loss", loss}},
                        .updates = nn::adam({.learning_rate = 1e-2}).minimize(loss)});
  g.add_entry("test", {.outputs = {{"accuracy", nn::accuracy(logits, label)}}});
  g.add_entry("predict", {.outputs = {{"logits", logits}}});

  lg::Session session = or_exit(lg::Session::create(g));
  or_exit(
      nn::fit(session, data,
              {.epochs = absl::GetFlag(FLAGS_epochs), .checkpoint = absl::GetFlag(FLAGS_output)}));
  std::cout << "training accuracy: " << or_exit(nn::evaluate(session, data))["accuracy"] << '\n';
}
