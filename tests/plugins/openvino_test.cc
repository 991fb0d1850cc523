// On OpenVINO's own CPU plugin. './dev openvino' runs this.
#include "tests/plugins/conformance.h"

namespace lazygrad {
namespace {

INSTANTIATE_TEST_SUITE_P(OpenVino, BackEnd, testing::Values("openvino:CPU"));

TEST(OpenVino, SaysWhatItNarrowsAndWhatIsMissing) {
  const Graph g;
  g.add_entry("predict", {.outputs = {{"y", exp(g.input("x", DType::f32, {4}))}}});
  const Session session =
      Session::create(g, {.device = "openvino:CPU", .allow_fallback = false}).value();
  EXPECT_THAT(session.describe_plan("predict").value(),
              testing::HasSubstr("openvino:CPU: computes i64 in i32"));
  EXPECT_ERROR(Session::create(g, {.device = "openvino:CPU,SPEED=11"}), "no property 'SPEED'");
  EXPECT_ERROR(Session::create(g, {.device = "openvino:TPU"}), "openvino:CPU");
}

}  // namespace
}  // namespace lazygrad
