// Files of format version 1 load for ever. They have every op of that version, each kind of entry
// and each optimizer, and were saved after one run of each entry. Never change them.
#include "tests/support.h"

namespace lazygrad {
namespace {

Tensors under(const Tensors& all, const std::string& prefix) {
  Tensors found;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) found.set(name.substr(prefix.size()), tensor);
  }
  return found;
}

TEST(Version1, GivesTheValuesThatItWasSavedWith) {
  const Kernel twice = [](std::span<const Tensor> xs, std::span<Tensor> ys) {
    ys[0].data<float>()[0] = 2 * xs[0].item<float>();
    return absl::OkStatus();
  };
  for (const std::string file : {"ops.lgraph", "training.lgraph", "small.txtpb"}) {
    const std::filesystem::path path = "tests/io/version1/" + file;
    const Tensors recorded =
        load_tensors(std::filesystem::path(path).replace_extension("safetensors")).value();
    Session session = Session::load(path, {.kernels = {{"twice", twice}}}).value();
    for (const std::string& entry : session.graph().entry_names()) {
      const Tensors expected = under(recorded, entry + "/output/");
      ASSERT_FALSE(expected.empty()) << entry;
      EXPECT_OK(compare(session.run(entry, under(recorded, entry + "/feed/")).value(), expected,
                        DType::f32))
          << entry;
    }
    EXPECT_OK(compare(session.variables().value(), under(recorded, "variable/"), DType::f32))
        << file;
  }
}

}  // namespace
}  // namespace lazygrad
