// Random values. Each node has a stream of its own, and draws anew in every run.
#pragma once

#include "lazygrad/graph/graph.h"

namespace lazygrad {

Node random_uniform(const Graph& graph, Shape shape, double low = 0, double high = 1,
                    Source source = LAZYGRAD_CALLER);
Node random_normal(const Graph& graph, Shape shape, double mean = 0, double stddev = 1,
                   Source source = LAZYGRAD_CALLER);
Node random_integers(const Graph& graph, Shape shape, int64_t low, int64_t high,
                     Source source = LAZYGRAD_CALLER);  // i64, high left out.
Node random_bernoulli(const Operand& p);
Node random_categorical(const Operand& logits);

}  // namespace lazygrad
