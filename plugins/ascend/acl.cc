#include "lazygrad/plugins/ascend/acl.h"

#include <dlfcn.h>

#include <array>
#include <stdexcept>

namespace lazygrad::ascend {
namespace {

constexpr Code kAlreadyInitialized = 100002;
constexpr std::array kNewNames = {"libacl_rt.so", "libnnopbase.so", "libopapi_math.so",
                                  "libopapi_nn.so"};
constexpr std::array kOldNames = {"libascendcl.so", "libnnopbase.so", "libopapi.so", "libopapi.so"};

}  // namespace

Libraries::Libraries() {
  // A program that has loaded the old operators keeps to them. Otherwise the new ones come first.
  const bool has_old = dlopen(kOldNames[math], RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  const bool is_new = !has_old && dlopen(kNewNames[math], RTLD_LAZY | RTLD_GLOBAL) != nullptr;
  for (const Part part : {runtime, objects, math, nn}) {
    handles_[part] = dlopen((is_new ? kNewNames : kOldNames)[part], RTLD_LAZY | RTLD_GLOBAL);
    if (handles_[part] == nullptr) {
      throw std::runtime_error(
          std::string("Huawei's CANN is not installed, or its set_env.sh was not run: ") +
          dlerror());
    }
  }
}

void* Libraries::find(Part part, const std::string& name) const {
  return dlsym(handles_[part], name.c_str());
}

void throw_missing(const std::string& name) {
  throw std::runtime_error("this release of CANN has no " + name);
}

const Acl& Acl::get() {
  static const Acl* const acl = [] {
    Acl made;
    if (const Code code = made.init(nullptr); code != kAlreadyInitialized)
      made.check(code, made.init.name);
    return new Acl(std::move(made));
  }();
  return *acl;
}

std::string Acl::chip() const {
  const char* const name = soc_name();
  return name != nullptr ? name : "";
}

void Acl::check(Code code, const std::string& call) const {
  if (code == 0) return;
  const char* const detail = recent_error();
  throw std::runtime_error(call + " gave " + std::to_string(code) +
                           (detail != nullptr ? std::string(": ") + detail : ""));
}

}  // namespace lazygrad::ascend
