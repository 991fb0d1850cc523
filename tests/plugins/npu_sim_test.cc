#include "tests/plugins/conformance.h"
#include "tests/process.h"

namespace lazygrad {
namespace {

using testing::ContainsRegex, testing::HasSubstr;

INSTANTIATE_TEST_SUITE_P(NpuSim, BackEnd, testing::Values("npu-sim"));

TEST_P(BackEnd, MovesOnlyFeedsAndOutputsInAWarmStep) {
  Session session = Session::create(classifier(false), strictly()).value();
  for (int step = 0; step < 2; ++step) ASSERT_OK(session.run("train", batch(step)));
  const DeviceStatistics before = session.statistics().devices;
  ASSERT_OK(session.run("train", batch(2)));
  const DeviceStatistics after = session.statistics().devices;
  EXPECT_EQ(after.uploaded_bytes - before.uploaded_bytes, 32 * 28 * 28 + 32);
  EXPECT_EQ(after.downloaded_bytes - before.downloaded_bytes, 4);
  EXPECT_EQ(after.allocations, before.allocations);
}

TEST_P(BackEnd, IsShownByTheCommands) {
  ASSERT_OK(save_graph(classifier(false), temporary("model.lgraph")));
  ASSERT_OK(save_tensors(batch(0), temporary("data.npz")));
  const std::string prefix = "export LAZYGRAD_PLUGIN_PATH=$ROOT/plugins; ";
  EXPECT_THAT(shell(prefix + "lazygrad devices").out,
              AllOf(ContainsRegex("npu-sim:3 +A simulated NPU; 4.0 GiB"),
                    ContainsRegex("openvino +unavailable: .*not installed")));
  EXPECT_THAT(shell(prefix + "graph-dump model.lgraph --entry train --plan --dim batch=32 --device "
                             "npu-sim:1 --pin head=cpu")
                  .out,
              AllOf(ContainsRegex("npu-sim:1 upload +input -> u8.32,28,28"),
                    ContainsRegex("cpu +(panels|dots)"), HasSubstr("npu-sim:1: peak memory")));
  EXPECT_THAT(shell(prefix + "lazygrad train model.lgraph --input data.npz -o out.lgraph --device "
                             "npu-sim --no-fallback --verbose")
                  .err,
              AllOf(HasSubstr("npu-sim:0 launch"), HasSubstr("npu-sim:0: allocate 802816 bytes"),
                    HasSubstr("npu-sim:0: upload 25088 bytes")));
  EXPECT_EQ(shell(prefix + "lazygrad selftest --device npu-sim,fail_launch=1").status, 1);
}

}  // namespace
}  // namespace lazygrad
