// Graph files: damage, versions, repeatable bytes and safe writing.
#include <cerrno>

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>

#include "absl/strings/str_replace.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/io/file.h"
#include "lazygrad/ops/table.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

Graph small_model() {
  const Graph g({.seed = 3});
  const Node loss = reduce_mean(
      square(nn::Linear(g, "layer", 2, 2)(dropout(g.input("x", DType::f32, {"batch", 2}), 0.3))));
  const Node rate = nn::cosine_decay(nn::step_counter(g), 0.1, 6);
  g.add_entry("train", {.outputs = {{"loss", loss}},
                        .updates = nn::adam({.learning_rate = rate}).minimize(loss)});
  g.set_metadata("note", "näme \"quoted\"\n");
  return g;
}

std::string saved_bytes(const Graph& graph, const std::string& name) {
  EXPECT_OK(save_graph(graph, temporary(name)));
  return contents_of(temporary(name));
}

TEST(GraphFile, S3_EveryCutAndEveryFlippedByteIsRefused) {
  const std::string bytes = saved_bytes(small_model(), "whole.lgraph");
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 1;
    EXPECT_ERROR(load_graph(file_with("bad.lgraph", bytes.substr(0, i))),
                 "bad.lgraph: its checksum is wrong");
    EXPECT_ERROR(load_graph(file_with("bad.lgraph", flipped)), "checksum");
  }
  EXPECT_ERROR(load_graph(temporary("missing.lgraph")),
               "missing.lgraph: cannot open: No such file");
  EXPECT_ERROR(load_graph(file_with("empty.txtpb", "")), "not a lazygrad graph");
  EXPECT_ERROR(save_graph(Graph(), temporary("model.bin")), "must end in .lgraph or .txtpb");
}

TEST(GraphFile, S4_ShortAndInterruptedWritesAreRetried) {
  int calls = 0;
  const auto stutter = [&](int descriptor, const void* data, size_t) -> ssize_t {
    errno = EINTR;
    return ++calls % 2 == 0 ? -1 : write(descriptor, data, 1);
  };
  ASSERT_OK(write_file(temporary("file"), std::array<std::string_view, 2>{"new ", "text"},
                       {.write = stutter}));
  EXPECT_EQ(contents_of(temporary("file")), "new text");
}

TEST(GraphFile, S4_AFailedWriteLeavesTheOldFileAndNoOther) {
  const std::string old = saved_bytes(small_model(), "model.lgraph");
  const auto fail = [](auto...) {
    errno = ENOSPC;
    return -1;
  };
  for (const FileCalls& calls :
       {FileCalls{.write = fail}, FileCalls{.sync = fail}, FileCalls{.close = fail}}) {
    EXPECT_ERROR(
        write_file(temporary("model.lgraph"), std::array<std::string_view, 1>{"new"}, calls),
        "No space left");
    EXPECT_EQ(contents_of(temporary("model.lgraph")), old);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(temporary("")), {}), 1);
  }
}

TEST(GraphFile, SavingKeepsLinksAndPermissions) {
  std::filesystem::permissions(file_with("real.lgraph", "old"), std::filesystem::perms(0640));
  std::filesystem::remove(temporary("link.lgraph"));
  std::filesystem::create_symlink("real.lgraph", temporary("link.lgraph"));
  ASSERT_OK(save_graph(small_model(), temporary("link.lgraph")));
  EXPECT_OK(load_graph(temporary("real.lgraph")));
  EXPECT_EQ(std::filesystem::status(temporary("real.lgraph")).permissions(),
            std::filesystem::perms(0640));
}

TEST(GraphFile, S5_WhatIsUnknownIsNamed) {
  const std::string text = saved_bytes(small_model(), "model.txtpb");
  const auto edited = [&](const char* from, const char* to) {
    return load_graph(file_with("edited.txtpb", absl::StrReplaceAll(text, {{from, to}})));
  };
  const std::string versions = "format version 1, and this lazygrad reads up to version 1";
  EXPECT_ERROR(edited("\"square\"", "\"cube\""), "no op is named 'cube' (the file has " + versions);
  EXPECT_ERROR(edited("\"keep_dims\"", "\"keep\""),
               "reduce_mean has no attribute 'keep' (the file has " + versions);
  EXPECT_ERROR(edited("format_version: 1", "format_version: 2"),
               "version 2, and this lazygrad reads up to version 1");
  EXPECT_ERROR(edited("seed:", "sede:"), "line 5, column");
  EXPECT_ERROR(edited("node: 2\n", "node: 9999\n"), "node 9999 is used before it is defined");
  EXPECT_ERROR(edited("values: [0, 1]", "values: [0, 7]"), "axis 7 is out of range");
  testing::internal::CaptureStderr();
  EXPECT_FALSE(edited("\"square\"", "\"\\377\"").ok());
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(edited("\"square\"", "\"abs\"").value().metadata("note"), "näme \"quoted\"\n");
  EXPECT_OK(load_graph(
      file_with("windows.txtpb", "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}}))));
}

TEST(GraphFile, S4_EachKindOfSaveSurvivesAFullDiskAndAReadOnlyFolder) {
  const Tensor values = random_tensor({100}, 0);
  const Graph graph;
  graph.add_entry("predict", {.outputs = {{"y", -given(graph, values)}}});
  const auto save = [&](const std::string& name) {
    if (name.ends_with(".onnx")) return export_onnx(graph, "predict", name);
    if (is_graph_file(name)) return save_graph(graph, name);
    if (name.ends_with(".tsv")) return save_table({{{"x", values}}}, name);
    return holds_named_tensors(name) ? save_tensors({{"x", values}}, name)
                                     : save_tensor(values, name);
  };
  const std::function<bool()> fill_disk = [] {
    const rlimit limit = {64, 64};
    return std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &limit) == 0;
  };
  // Root may write anywhere, so it drops the capability to.
  const std::function<bool()> lock_folder = [] {
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    const std::array<__user_cap_data_struct, 2> none = {};
    return chmod(".", 0555) == 0 && syscall(SYS_capset, &header, none.data()) == 0;
  };
  for (const std::string name : {"a.lgraph", "a.txtpb", "a.onnx", "a.npy", "a.idx", "a.csv",
                                 "a.tsv", "a.npz", "a.safetensors"}) {
    const std::filesystem::path path = file_with(name, "old");
    for (const auto& fault : {fill_disk, lock_folder}) {
      EXPECT_TRUE(succeeds_in_child([&] {
        return chdir(temporary("").c_str()) == 0 && fault() && !save(name).ok();
      })) << name;
      chmod(temporary("").c_str(), 0755);
      EXPECT_EQ(contents_of(path), "old");
      EXPECT_EQ(std::distance(std::filesystem::directory_iterator(temporary("")), {}), 1);
    }
    EXPECT_OK(save(path));
    std::filesystem::remove(path);
  }
}

TEST(GraphFile, RefusesWhatWouldDoubleAtEachNode) {
  const Graph graph;
  Dim size = "n";
  for (int i = 0; i < 40; ++i) size = size * (Dim(str("a", i)) + 1);
  EXPECT_ERROR(graph.input("x", DType::f32, {size}), "has over 2^48 elements");

  const Graph nested;
  Node y = ones(nested, {});
  const Node yes = nested.constant(Tensor::scalar(true));
  for (int i = 0; i < 24; ++i)
    y = make_nodes(nested, *find_op("cond"), {yes}, {}, Regions(2, {{}, {y.value()}}))[0];
  nested.add_entry("y", {.outputs = {{"y", y}}});
  ASSERT_OK(save_graph(nested, temporary("nested.lgraph")));
  EXPECT_ERROR(load_graph(temporary("nested.lgraph")), "use each node over 1000 times");
}

TEST(GraphFile, S6_TheSameGraphHasTheSameBytes) {
  for (const std::string extension : {".lgraph", ".txtpb"}) {
    const std::string bytes = saved_bytes(small_model(), "first" + extension);
    EXPECT_EQ(saved_bytes(small_model(), "second" + extension), bytes);
    EXPECT_EQ(saved_bytes(load_graph(temporary("first" + extension)).value(), "again" + extension),
              bytes);
    EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("tests/io")));
  }
  // A new run of this program has other addresses and hash seeds.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::exit(save_graph(small_model(), temporary("other.lgraph")).ok() ? 0 : 1),
              testing::ExitedWithCode(0), "");
  EXPECT_EQ(contents_of(temporary("other.lgraph")), saved_bytes(small_model(), "first.lgraph"));
}

TEST(GraphFile, S7_ASavedSessionGoesOnBitForBit) {
  const Tensors feeds = {{"x", random_tensor({9, 2}, 0)}};
  for (const SessionOptions& engine : all_engines()) {
    for (const char* name : {"step3.lgraph", "step3.txtpb"}) {
      Session unbroken = Session::create(small_model(), engine).value();
      for (int step = 0; step < 3; ++step) ASSERT_OK(unbroken.run("train", feeds));
      ASSERT_OK(unbroken.save(temporary(name)));
      Session resumed = Session::load(temporary(name), engine).value();
      EXPECT_TRUE(
          has_same_bits(resumed.run("train", feeds).value(), unbroken.run("train", feeds).value()));
      EXPECT_TRUE(has_same_bits(resumed.variables().value(), unbroken.variables().value()));
      EXPECT_EQ(resumed.variables().value()["step"].item<int>(), 4);
    }
  }
}

TEST(GraphFile, S1_TooMuchStateIsRefusedUpFront) {
  const Graph g = small_model();
  Session session = Session::create(g).value();
  const std::string old = saved_bytes(g, "model.lgraph");
  g.variable("huge", zeros(g, {1 << 29}));
  EXPECT_ERROR(check_can_save(g, temporary("model.lgraph")), "safetensors");
  EXPECT_ERROR(session.save(temporary("model.lgraph")), "safetensors");
  EXPECT_ERROR(
      nn::fit(session, {{"x", Tensor::zeros({4, 2})}}, {.checkpoint = temporary("model.lgraph")}),
      "safetensors");
  EXPECT_EQ(session.eval(g.find("step")).value().item<int>(), 0);
  EXPECT_EQ(contents_of(temporary("model.lgraph")), old);
}

}  // namespace
}  // namespace lazygrad
