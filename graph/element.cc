#include "lazygrad/graph/element.h"

#include <Eigen/Core>

namespace lazygrad {

using Eigen::numext::bit_cast;

float widen(Float16 x) { return bit_cast<Eigen::half>(x.bits); }
float widen(BFloat16 x) { return bit_cast<Eigen::bfloat16>(x.bits); }
void narrow(float x, Float16& out) { out.bits = bit_cast<uint16_t>(Eigen::half(x)); }
void narrow(float x, BFloat16& out) { out.bits = bit_cast<uint16_t>(Eigen::bfloat16(x)); }

}  // namespace lazygrad
