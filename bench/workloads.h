// The models that the benchmarks time. models.py has each again, for the peers.
#pragma once

#include "lazygrad/lazygrad.h"

// A graph with the entry "step", or one that holds an error if the name is unknown. Indices among
// its inputs are under 10. Sizes follow the name after colons, as in "dense:64:256".
lazygrad::Graph build_workload(const std::string& name, bool with_dropout);
