// Against the stand-in for Huawei's libraries, in ascend_fake/.
#include <dlfcn.h>

#include <thread>

#include "lazygrad/graph/layout.h"
#include "tests/plugins/conformance.h"
#include "tests/process.h"

namespace lazygrad {
namespace {

using testing::HasSubstr;

INSTANTIATE_TEST_SUITE_P(Ascend, BackEnd, testing::Values("ascend:1"));

template <class Result = int, class... Arguments>
Result acl(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

Finished with_libraries(const std::string& folder, const std::string& line) {
  return shell(str(
      "export LAZYGRAD_PLUGIN_PATH=$ROOT/plugins LD_LIBRARY_PATH=$ROOT/tests/plugins/ascend_fake/",
      folder, "; ", line));
}

TEST(Ascend, WorksOnAnOlderChipWithTheOldLibraries) {
  const Finished run =
      with_libraries("old", "FAKE_ASCEND_CHIP=Ascend910B3 lazygrad selftest --device ascend:0");
  EXPECT_EQ(run.status, 0) << run.out;
  EXPECT_EQ(run.err, "");
}

TEST(Ascend, SaysThatItsLibrariesAreMissingOrItsChipTooOld) {
  EXPECT_THAT(
      with_libraries("new", "FAKE_ASCEND_CHIP=Ascend310P3 lazygrad selftest --device ascend").err,
      HasSubstr("needs an Atlas A2"));
  EXPECT_THAT(with_libraries("none", "lazygrad devices").out,
              testing::ContainsRegex("ascend +unavailable: Huawei's CANN is not installed"));
}

TEST_P(BackEnd, RunsFromAnyThreadOnTwoDevicesAndLeavesNothing) {
  testing::internal::CaptureStderr();
  {
    Session session =
        Session::create(classifier(false), {.device = "ascend:0", .pins = {{"head", "ascend:1"}}})
            .value();
    Session cpu = Session::create(classifier(false)).value();
    for (int step = 0; step < 3; ++step)
      std::jthread([&] { expect_same_losses(session, cpu, step, step + 1); });
  }
  EXPECT_EQ(acl<int64_t>("fake_ascend_leftovers"), 0);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

class Fake : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(Session::create(Graph(), {.device = "ascend"}));  // Loads the libraries.
    ASSERT_EQ(acl("aclrtSetDevice", 0), 0);
    ASSERT_EQ(acl("aclrtCreateStream", &stream), 0);
    for (std::byte*& buffer : memory) ASSERT_EQ(acl("aclrtMalloc", &buffer, size_t{256}, 0), 0);
  }
  void TearDown() override {
    EXPECT_EQ(acl("aclrtSynchronizeStream", stream), 0);
    for (void* object : objects) acl("aclDestroyTensor", object);
    for (std::byte* buffer : memory) EXPECT_EQ(acl("aclrtFree", buffer), 0);
    acl("aclrtDestroyStream", stream);
    acl("aclrtResetDevice", 0);
  }

  void* tensor(void* data, const Ints& sizes, int dtype = 0, int64_t last_stride = 1) {
    Ints strides = Layout::dense(sizes).strides;
    strides.back() = last_stride;
    const int64_t count = product(sizes);
    void* const made = acl<void*>("aclCreateTensor", sizes.data(), sizes.size(), dtype,
                                  strides.data(), int64_t{0}, 2, &count, size_t{1}, data);
    if (made != nullptr) objects.push_back(made);
    return made;
  }
  template <class... Arguments>
  std::string prepare(const char* op, Arguments... arguments) {
    uint64_t bytes = 0;
    return error_of(
        acl(str("aclnn", op, "GetWorkspaceSize").c_str(), arguments..., &bytes, &executor));
  }
  std::string launch_exp() {
    return error_of(acl("aclnnExp", nullptr, uint64_t{0}, executor, stream));
  }
  static std::string error_of(int code) {
    return code == 0 ? "" : acl<const char*>("aclGetRecentErrMsg");
  }

  void *stream = nullptr, *executor = nullptr;
  std::array<std::byte*, 3> memory = {};
  std::vector<void*> objects;
};

TEST_F(Fake, RefusesMisuseOfMemoryAndStreams) {
  void* none = nullptr;
  EXPECT_EQ(acl("aclInit", nullptr), 100002);
  EXPECT_THAT(error_of(acl("aclrtMalloc", &none, size_t{0}, 0)), HasSubstr("cannot be empty"));
  std::jthread([&] {
    EXPECT_THAT(error_of(acl("aclrtMalloc", &none, size_t{4}, 0)), HasSubstr("set no device"));
  }).join();
  EXPECT_EQ(tensor(memory[0], {4}, 0, sizeof(float)), nullptr);
  ASSERT_EQ(prepare("Exp", tensor(memory[0] + 4, {4}), tensor(memory[1], {4})), "");
  EXPECT_THAT(launch_exp(), HasSubstr("not aligned"));
  ASSERT_EQ(prepare("Exp", tensor(memory[0], {4}), tensor(memory[1], {4})), "");
  EXPECT_EQ(launch_exp(), "");
  EXPECT_THAT(launch_exp(), HasSubstr("used up"));
  float value = 0;
  EXPECT_THAT(error_of(acl("aclrtMemcpy", &value, sizeof(value), memory[1], sizeof(value), 2)),
              HasSubstr("still uses"));
  EXPECT_THAT(error_of(acl("aclrtFree", memory[0])), HasSubstr("still uses"));
}

TEST_F(Fake, RefusesMisuseOfOperators) {
  const auto cube = [&](int i) { return tensor(memory[i], {1, 2, 2}); };
  EXPECT_THAT(prepare("BatchMatMul", cube(0), cube(1), cube(2), int8_t{1}),
              HasSubstr("loses precision"));
  EXPECT_THAT(prepare("Exp", tensor(memory[0], Ints(9, 1)), tensor(memory[1], Ints(9, 1))),
              HasSubstr("8 axes"));
  const auto dropout = [&](void* noise_shape, int64_t offset) {
    return prepare("DropoutV3", cube(0), noise_shape, 0.5, int64_t{1}, offset, cube(1),
                   tensor(memory[2], {16}, 4));
  };
  EXPECT_THAT(dropout(cube(2), 0), HasSubstr("noise_shape"));
  EXPECT_THAT(dropout(nullptr, 2), HasSubstr("multiple of 4"));
  setenv("FAKE_ASCEND_CHIP", "Ascend910B3", 1);
  EXPECT_THAT(dropout(nullptr, 0), HasSubstr("950 only"));
  unsetenv("FAKE_ASCEND_CHIP");
}

TEST_F(Fake, RefusesMixedLibrariesAndFinalizingAtExit) {
  EXPECT_TRUE(succeeds_in_child([] {
    return dlopen("tests/plugins/ascend_fake/old/libopapi.so", RTLD_LAZY) != nullptr &&
           acl("aclrtSetDevice", 0) != 0;
  }));
  const Finished late =
      with_libraries("new", R"(g++ -x c++ - -o late -L$LD_LIBRARY_PATH -lacl_rt <<END && ./late
    extern "C" int aclInit(const char*), aclFinalize();
    struct Finalizer { ~Finalizer() { aclFinalize(); } } finalizer;
    int main() { return aclInit(nullptr); }
END)");
  EXPECT_THAT(late.err, HasSubstr("already exiting"));
}

}  // namespace
}  // namespace lazygrad
