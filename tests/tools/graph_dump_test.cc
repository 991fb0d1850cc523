// The graph-dump command.

#include "tests/process.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

class GraphDump : public testing::Test {
 protected:
  void SetUp() override {
    const Node y = nn::Linear(g, "a\"<b>\\ü", 3, 2)(g.input("x\n\x1b", DType::f32, {"batch", 3}));
    const Node loss =
        reduce_mean(square(y + g.constant(random_tensor({100, 1, 2}, 0)))).named("loss");
    g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::sgd().minimize(loss)});
    g.add_entry("predict", {.outputs = {{"y", y}}});
    ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  }
  static std::string dumped(const std::string& arguments) {
    return shell("graph-dump model.lgraph " + arguments).out;
  }

  Graph g;
};

TEST_F(GraphDump, TextReadsLikeAProgram) {
  const std::string text = dumped("");
  EXPECT_THAT(
      text,
      testing::HasSubstr(
          R"(= linear(x\n\x1b, a"<b>\ü.weight, a"<b>\ü.bias) : f32[batch,2]  # graph_dump_test.cc:)"));
  EXPECT_THAT(text,
              testing::ContainsRegex(
                  "constant\\(200 values from .*loss = reduce_mean\\(%[0-9]+, axes=\\[0,1,2\\].*, "
                  "gradient\n.*entry train\n  output loss = loss\n  update "));
  EXPECT_THAT(dumped("--entry predict"), testing::Not(testing::HasSubstr("loss")));
}

TEST_F(GraphDump, StatsCountParametersAndArithmetic) {
  // 10 rows of 2 * 3 * 2 for the product, and 2 for the bias.
  EXPECT_THAT(
      dumped("--format stats --dim batch=10"),
      testing::ContainsRegex("8 parameters, at batch = 10\n.*\npredict +4 +8 +140 FLOP +32 B"));
}

TEST_F(GraphDump, StatsShareALoopOutBetweenItsLayers) {
  const nn::Linear first(g, "first", 2, 4), second(g, "second", 4, 2);
  const auto step = [&](const Nodes& carry, const Nodes&) {
    return Scanned{{second(first(carry[0]))}};
  };
  const Node start = g.input("start", DType::f32, {1, 2});
  g.add_entry("loop", {.outputs = {{"y", scan(step, {start}, {zeros(g, {10})}).carry[0]}}});
  ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  // In each of 10 steps, 16 for a product and one for each output's bias.
  EXPECT_THAT(dumped("--entry loop --format stats"),
              testing::AllOf(testing::ContainsRegex("first[ 0-9]+ 200 FLOP"),
                             testing::ContainsRegex("second[ 0-9]+ 180 FLOP")));
}

TEST_F(GraphDump, PicturesKeepNamesAsText) {
  EXPECT_THAT(dumped("--format dot"), testing::HasSubstr("subgraph cluster"));
  const std::string svg = dumped("--format svg");
  EXPECT_THAT(svg, testing::HasSubstr(">a&quot;&lt;b&gt;\\ü</text>"));
  for (const char* fill : {"#dbeafe", "#fee2e2", "#dcfce7"})
    EXPECT_THAT(svg, testing::HasSubstr(fill));
  EXPECT_THAT(dumped("--format json"),
              testing::HasSubstr(R"("name":"x\n\u001b","shape":["batch",3])"));
}

TEST_F(GraphDump, ThePlanListsKernelsAndMemory) {
  EXPECT_THAT(
      dumped("--entry predict --plan --dim batch=64"),
      testing::ContainsRegex("cpu .* contract_add -> f32\\[64,2\\].*peak memory: [0-9]+ bytes"));
  EXPECT_THAT(dumped("--entry predict --plan --device reference"),
              testing::HasSubstr("reference evaluate"));
}

TEST_F(GraphDump, DiffShowsStructureAndValues) {
  EXPECT_EQ(shell("graph-dump model.lgraph --format txtpb -o same.txtpb && graph-dump model.lgraph "
                  "--diff same.txtpb")
                .status,
            0);
  Session session = Session::create(g).value();
  ASSERT_OK(session.set_variables({{"a\"<b>\\ü.bias", Tensor::zeros({2})}}));
  g.add_entry("predict", {.outputs = {{"y", tanh(g.entry("predict").outputs[0].second)}}});
  ASSERT_OK(session.save(temporary("other.lgraph")));
  const Finished diff = shell("graph-dump model.lgraph --diff other.lgraph");
  EXPECT_EQ(diff.status, 1);
  EXPECT_THAT(diff.out, testing::MatchesRegex(
                            "~ entry predict: output y: computed differently\n\\+ %[0-9]+ = "
                            "tanh[^\n]*\n~ variable .*bias: 2 of 2 values differ[^\n]*\n"));
  EXPECT_EQ(shell("graph-dump model.lgraph --diff missing.lgraph").status, 2);
}

TEST_F(GraphDump, ALargeGraphIsFoldedAndAClosedPipeIsQuiet) {
  Node y = g.find("loss");
  for (int i = 0; i < 20'000; ++i) y = sin(y);
  g.add_entry("long", {{{"y", y}}});
  ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  EXPECT_THAT(dumped("--format svg"), testing::ContainsRegex("forward, 200[0-9][0-9] nodes"));
  EXPECT_EQ(shell("graph-dump model.lgraph | head -1").err, "");
}

TEST_F(GraphDump, SaysWhatIsWrong) {
  EXPECT_EQ(shell("graph-dump model.lgraph --format pdf").status, 2);
  EXPECT_EQ(shell("graph-dump model.lgraph --entry other").err,
            "graph-dump: no entry is named 'other'; the graph has: predict, train\n");
  EXPECT_EQ(shell("graph-dump model.lgraph -o model.lgraph").status, 1);
  EXPECT_EQ(shell("head -c 99 model.lgraph >cut.lgraph; graph-dump cut.lgraph").status, 1);
}

TEST_F(GraphDump, ThePageWorksInChromium) {
  g.add_entry("</script><img src=x>", {{{"z", g.find("loss")}}});
  ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  EXPECT_EQ(dumped("-o page.html"), "");
  file_with("page.html", contents_of(temporary("page.html")) + R"js(<script>
  const seen = [], all = selector => [...document.querySelectorAll(selector)];
  const note = (name, holds) => seen.push(name + '=' + holds);
  const placed = () => canvas.getAttribute('transform'), folded = all('.box').length;
  note('text', details.textContent.includes('<img src=x>') && all('img').length === 0);
  all('.layer')[0].dispatchEvent(new MouseEvent('click'));
  note('opens', all('.box').length > folded);
  all('#details li button')[0].click();
  note('folds', all('.box').length === folded);
  search.value = 'LOSS';
  search.dispatchEvent(new Event('input'));
  all('#details li button')[0].click();
  note('finds', all('.box.chosen title')[0].textContent === 'loss');
  note('details', /op: reduce_mean.*graph_dump_test.cc/.test(details.textContent));
  for (const [name, event] of [['zooms', new WheelEvent('wheel', {deltaY: 99})],
                               ['pans', new PointerEvent('pointermove', {buttons: 1, movementX: 9})]]) {
    const before = placed();
    svg.dispatchEvent(event);
    note(name, placed() !== before);
  }
  document.title = seen.join(' ');
</script>)js");
  EXPECT_THAT(
      shell("HOME=$PWD TMPDIR=/tmp chromium --headless --no-sandbox --disable-gpu "
            "--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --dump-dom "
            "page.html")
          .out,
      testing::HasSubstr(
          "<title>text=true opens=true folds=true finds=true details=true zooms=true pans=true<"));
}

}  // namespace
}  // namespace lazygrad
