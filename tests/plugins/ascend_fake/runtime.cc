// Devices, memory and streams.
#include <dlfcn.h>

#include <cstdio>
#include <set>

#include "lazygrad/plugins/npu_sim/memory.h"
#include "tests/plugins/ascend_fake/fake.h"

namespace fake {
namespace {

constexpr int kDevices = 2;
constexpr int64_t kMemoryBytes = int64_t{2} << 30;

struct Stream {
  int device;
  std::vector<std::function<void()>> work = {};
  std::set<uintptr_t> memory = {};  // That the work uses.
};

struct State {
  std::recursive_mutex mutex;
  bool is_initialized = false, is_exiting = false;
  std::array<int, kDevices> users = {};
  std::array<Memory, kDevices> memory;
  std::map<const void*, std::shared_ptr<void>> objects;
  std::map<const void*, int64_t> sizes;
  std::set<Stream*> streams;
};
State& state() {
  static auto* const state = new State;
  return *state;
}
thread_local int current = -1;
thread_local std::string recent_error;

Memory& memory() {
  require(current >= 0 && state().users[current] > 0, "this thread has set no device");
  return state().memory[current];
}

Stream& stream_at(void* address) {
  memory();
  auto* const stream = static_cast<Stream*>(address);
  require(state().streams.contains(stream) && stream->device == current,
          "that is no stream of the current device");
  return *stream;
}

void drain(Stream& stream) {
  stream.memory.clear();
  for (const auto& work : std::exchange(stream.work, {})) work();
}

void require_idle(const void* address, int64_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  for (const Stream* stream : state().streams) {
    const auto used = stream->memory.lower_bound(begin);
    require(stream->device != current || used == stream->memory.end() || *used >= begin + bytes,
            "a stream still uses that memory");
  }
}

void copy_bytes(void* to, size_t room, const void* from, size_t bytes, int kind) {
  require(bytes <= room && (kind == 1 || kind == 2), "the copy is too large, or of no known kind");
  std::memcpy(kind == 1 ? memory().find(to, 0, bytes) : to,
              kind == 2 ? memory().find(from, 0, bytes) : from, bytes);
}

}  // namespace

int strictly(Code code, const std::function<void()>& call) {
  const std::scoped_lock lock(state().mutex);
  const lg_error error = guarded([&] {
    require(state().is_initialized, "aclInit comes first");
    call();
  });
  if (error == nullptr) return ok;
  recent_error = error;
  std::fprintf(stderr, "misuse of ACL: %s\n", error);
  return code;
}

const char* chip() {
  const char* const given = std::getenv("FAKE_ASCEND_CHIP");
  return given != nullptr ? given : "Ascend950PR_9599";
}
bool is_950() { return std::string_view(chip()).starts_with("Ascend950"); }

void require_one_set_of_libraries() {
  const auto is_loaded = [](const char* name) {
    return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  };
  require(!is_loaded("libopapi.so") || !is_loaded("libopapi_math.so"),
          "old and new libraries are mixed");
}

Array array_of(const Tensor& tensor) {
  require(reinterpret_cast<uintptr_t>(tensor.data) % 32 == 0,
          "a tensor is not aligned to 32 bytes");
  return {memory().find(tensor.data, 0, tensor.bytes), tensor.dtype, tensor.layout};
}

void enqueue(void* address, std::vector<const void*> used, std::function<void()> work) {
  Stream& stream = stream_at(address);
  for (const void* place : used) stream.memory.insert(reinterpret_cast<uintptr_t>(place));
  stream.work.push_back(std::move(work));
}

void* adopt(const std::shared_ptr<void>& object) {
  return (state().objects[object.get()] = object).get();
}
void require_alive(const void* object) {
  require(state().objects.contains(object), "an object is null, destroyed or used up");
}
void destroy(const void* object) {
  require_alive(object);
  state().objects.erase(object);
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int aclInit(const char* /*config*/) {
  const std::scoped_lock lock(state().mutex);
  if (std::exchange(state().is_initialized, true)) return repeated_init;
  std::atexit([] { state().is_exiting = true; });
  return ok;
}
int aclFinalize() {
  return strictly(invalid_parameter,
                  [] { require(!state().is_exiting, "the process is already exiting"); });
}
const char* aclGetRecentErrMsg() {
  thread_local std::string shown;
  shown = std::exchange(recent_error, "");
  return shown.empty() ? nullptr : shown.c_str();
}
const char* aclrtGetSocName() { return chip(); }
int aclrtGetDeviceCount(uint32_t* count) {
  return strictly(invalid_parameter, [&] { *count = kDevices; });
}
// A device has only its default context, for which the address of its count of users stands.
int aclrtGetCurrentContext(void** context) {
  return strictly(no_context, [&] {
    memory();
    *context = &state().users[current];
  });
}
int aclrtSetCurrentContext(void* context) {
  return strictly(invalid_parameter, [&] {
    const auto device = static_cast<int>(static_cast<int*>(context) - state().users.data());
    require(state().users.at(device) > 0, "the context was released");
    current = device;
  });
}
int aclrtSetDevice(int32_t device) {
  return strictly(invalid_parameter, [&] {
    require_one_set_of_libraries();
    ++state().users.at(device);
    current = device;
  });
}
int aclrtResetDevice(int32_t device) {
  return strictly(invalid_parameter, [&] {
    require(state().users.at(device)-- > 0, "the device is not set");
    require(state().users[device] > 0 || state().memory[device].held_bytes() == 0,
            "memory was never freed");
  });
}
int aclrtGetMemInfo(int /*kind*/, size_t* free, size_t* total) {
  return strictly(no_context, [&] { *free = (*total = kMemoryBytes) - memory().held_bytes(); });
}

int aclrtMalloc(void** address, size_t bytes, int policy) {
  bool fits = false;
  const int code = strictly(invalid_parameter, [&] {
    require(policy >= 0 && policy <= 2, "no such policy");
    fits = memory().held_bytes() + bytes <= kMemoryBytes;
    if (fits) state().sizes[*address = memory().allocate(bytes)] = bytes;
  });
  return code != ok || fits ? code : out_of_memory;
}
int aclrtFree(void* address) {
  return strictly(invalid_parameter, [&] {
    require_idle(address, state().sizes[address]);
    memory().free(address);
  });
}
int aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, int kind) {
  return strictly(invalid_parameter, [&] {
    require_idle(kind == 1 ? to : from, bytes);
    copy_bytes(to, room, from, bytes, kind);
  });
}
// The host's memory is never pinned here, so the call returns when the copy is done.
int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind,
                     void* stream) {
  return strictly(invalid_parameter, [&] {
    drain(stream_at(stream));
    copy_bytes(to, room, from, bytes, kind);
  });
}

int aclrtCreateStream(void** stream) {
  return strictly(no_context, [&] {
    memory();
    *stream =
        *state()
             .streams.insert(static_cast<Stream*>(adopt(std::make_shared<Stream>(Stream{current}))))
             .first;
  });
}
int aclrtSynchronizeStream(void* stream) {
  return strictly(invalid_parameter, [&] { drain(stream_at(stream)); });
}
int aclrtDestroyStream(void* stream) {
  return strictly(invalid_parameter, [&] {
    require(stream_at(stream).work.empty(), "the stream was not waited for");
    state().streams.erase(&stream_at(stream));
    destroy(stream);
  });
}

// For tests: what has been made and not destroyed.
int64_t fake_ascend_leftovers() {
  const std::scoped_lock lock(state().mutex);
  return std::ssize(state().objects) + state().users[0] + state().users[1] +
         state().memory[0].held_bytes() + state().memory[1].held_bytes();
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace fake
