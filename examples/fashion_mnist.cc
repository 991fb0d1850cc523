// Trains a classifier on Fashion-MNIST (Zalando Research), saves it, and scores the saved file.
#include "examples/common.h"

ABSL_FLAG(std::string, model, "mlp", "mlp or lenet");
ABSL_FLAG(std::string, data, "/usr/share/datasets/fashion-mnist", "The folder with the IDX files");
ABSL_FLAG(std::string, output, "fashion.lgraph", "Where to save the model");
ABSL_FLAG(std::string, device, "cpu", "One that 'lazygrad devices' lists");
ABSL_FLAG(bool, mixed_precision, false, "Multiply in bf16, if the CPU can");
ABSL_FLAG(uint64_t, seed, 0, "Of the first weights and of dropout");
ABSL_FLAG(int, epochs, 5, "Passes over the training set");

namespace {

lg::Tensors load_set(const std::string& name) {
  const std::string prefix = absl::GetFlag(FLAGS_data) + "/" + name;
  return {{"image", or_exit(lg::load_tensor(prefix + "-images-idx3-ubyte.gz"))},
          {"label", or_exit(lg::load_tensor(prefix + "-labels-idx1-ubyte.gz"))}};
}

lg::Node mlp(const lg::Graph& g, const lg::Node& pixels) {
  const nn::Linear first(g, "first", 784, 256), second(g, "second", 256, 128),
      head(g, "head", 128, 10);
  const lg::Node hidden = lg::dropout(lg::relu(first(lg::flatten(pixels, 1))), 0.2);
  return head(lg::dropout(lg::relu(second(hidden)), 0.2));
}

lg::Node lenet(const lg::Graph& g, const lg::Node& pixels) {
  const nn::Conv2d conv1(g, "conv1", 1, 6, 5, {.padding = 2}), conv2(g, "conv2", 6, 16, 5);
  const nn::Linear dense1(g, "dense1", 400, 120), dense2(g, "dense2", 120, 84),
      head(g, "head", 84, 10);
  lg::Node x = lg::max_pool2d(lg::relu(conv1(lg::unsqueeze(pixels, 1))), 2);
  x = lg::max_pool2d(lg::relu(conv2(x)), 2);
  x = lg::relu(dense1(lg::flatten(x, 1)));
  return head(lg::relu(dense2(x)));
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::string model = absl::GetFlag(FLAGS_model), output = absl::GetFlag(FLAGS_output);
  if (model != "mlp" && model != "lenet")
    or_exit(absl::InvalidArgumentError("--model must be mlp or lenet"));

  const lg::Graph g({.seed = absl::GetFlag(FLAGS_seed)});
  const lg::Node image = g.input("image", lg::DType::u8, {"batch", 28, 28});
  const lg::Node label = g.input("label", lg::DType::u8, {"batch"});
  const lg::Node logits = (model == "mlp" ? mlp : lenet)(g, lg::cast(image, lg::DType::f32) / 255);
  const lg::Node loss = nn::cross_entropy(logits, label);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  g.add_entry("test", {.outputs = {{"accuracy", nn::accuracy(logits, label)}}});
  g.add_entry("predict", {.outputs = {{"label", lg::argmax(logits)}}});
  nn::set_class_names(g, "label",
                      {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt",
                       "Sneaker", "Bag", "Ankle boot"});

  const lg::Tensors test = load_set("t10k");
  lg::Session session =
      or_exit(lg::Session::create(g, {.device = absl::GetFlag(FLAGS_device),
                                      .allow_fallback = false,
                                      .mixed_precision = absl::GetFlag(FLAGS_mixed_precision)}));
  or_exit(nn::fit(session, load_set("train"),
                  {.epochs = absl::GetFlag(FLAGS_epochs),
                   .validation = test,
                   .checkpoint = output,
                   .progress = nn::Progress::always}));
  if (nn::rank() > 0) return 0;
  std::cout << "test accuracy: " << or_exit(nn::evaluate(session, test))["accuracy"].item<float>()
            << '\n';

  lg::Session reloaded = or_exit(lg::Session::load(output));
  std::cout << "reloaded accuracy: "
            << or_exit(nn::evaluate(reloaded, test))["accuracy"].item<float>() << '\n';
}
