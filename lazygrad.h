// The whole public interface. The bridge to Eigen is apart, in lazygrad/eigen.h.
#pragma once

#include "lazygrad/autodiff/transforms.h"
#include "lazygrad/graph/graph.h"
#include "lazygrad/graph/tensors.h"
#include "lazygrad/io/graph_file.h"
#include "lazygrad/io/tensor_file.h"
#include "lazygrad/nn/fit.h"
#include "lazygrad/nn/layers.h"
#include "lazygrad/nn/lbfgs.h"
#include "lazygrad/nn/optimizers.h"
#include "lazygrad/nn/preprocessing.h"
#include "lazygrad/nn/recurrent.h"
#include "lazygrad/nn/schedules.h"
#include "lazygrad/nn/transformer.h"
#include "lazygrad/ops/ops.h"
#include "lazygrad/runtime/gradient_check.h"
#include "lazygrad/runtime/session.h"
