// Turns nodes into calls of aclnn's operators.
#pragma once

#include "lazygrad/plugins/ascend/device.h"

namespace lazygrad::ascend {

struct Program {
  std::vector<std::function<void(Device&)>> calls = {};
  int64_t workspace_bytes = 0;
};

// Throws the reason if it cannot.
Program lower(const Device& device, const lg_function& function);

}  // namespace lazygrad::ascend
