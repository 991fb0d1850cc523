// The device that is plain and obviously right: each op's reference kernel, one at a time.
#pragma once

#include "lazygrad/runtime/device.h"

namespace lazygrad {

std::unique_ptr<Device> make_reference_device();

}  // namespace lazygrad
