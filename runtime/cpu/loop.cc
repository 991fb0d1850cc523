#include "lazygrad/runtime/cpu/loop.h"

#include <numeric>

#include "lazygrad/graph/memory.h"
#include "lazygrad/runtime/cpu/tile_code.h"

namespace lazygrad::cpu {
namespace {

// A tile of each value in use should stay near the core, and yet be large enough to hide an
// instruction's overhead. These count vectors.
constexpr int64_t kCachedVectors = 1024, kLeastVectors = 64, kMostVectors = 256;
constexpr int64_t kPrefetchFromElements = 1 << 16;
// A reduction over more than a tile leaves partial results, at most one for this many elements.
constexpr int64_t kLeastReduced = 8;

std::vector<Array*> arrays_of(Loop& loop) {
  std::vector<Array*> arrays;
  for (Term& term : loop.terms) {
    if (term.kind == Term::Kind::load || term.kind == Term::Kind::draw)
      arrays.push_back(&term.array);
  }
  for (Store& store : loop.stores) arrays.push_back(&store.array);
  return arrays;
}

// Whether those are a few short axes that lie apart, as a pooling window's do. What is broadcast
// along them needs a copy, unless they go outermost.
bool is_scattered_window(AxisSet axes, const Ints& sizes, const Ints& order) {
  int64_t count = 1, stretches = 0;
  bool is_within = false;
  for (const int64_t axis : order) {
    if (sizes[axis] == 1) continue;
    if (has_axis(axes, axis)) count *= sizes[axis];
    if (!std::exchange(is_within, has_axis(axes, axis)) && is_within) ++stretches;
  }
  return stretches > 1 && count <= kBlock;
}

// Puts the axes in their best order, and merges those that every array and term treats as one.
void simplify_axes(Loop& loop) {
  const Ints order = loop.best_order();
  const std::vector<Array*> arrays = arrays_of(loop);
  std::vector<Layout> layouts;
  layouts.reserve(arrays.size());
  for (const Array* array : arrays)
    layouts.push_back(array->layout.broadcast(loop.sizes).permute(order));
  // Each set of flat axes joins in as a layout that has no stride along them.
  std::map<AxisSet, size_t> stand_in;
  for (const Term& term : loop.terms) {
    if (!stand_in.try_emplace(term.flat, layouts.size()).second) continue;
    Ints sizes = loop.sizes;
    for (const int64_t axis : order) sizes[axis] = has_axis(term.flat, axis) ? 1 : sizes[axis];
    layouts.push_back(layout_in_order(sizes, order).broadcast(loop.sizes).permute(order));
  }
  merge_axes(layouts);
  loop.sizes = layouts[0].sizes;
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i]->layout = layouts[i];
  for (Term& term : loop.terms) {
    const Ints& strides = layouts[stand_in[term.flat]].strides;
    term.flat = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis)
      term.flat |= AxisSet{strides[axis] == 0} << axis;
  }
}

// What a tile must span, and should, before it is filled from the innermost axis out.
Ints least_extents(Loop& loop) {
  const Ints& sizes = loop.sizes;
  const int last = static_cast<int>(sizes.size()) - 1;
  Ints extents(sizes.size(), 1);
  const auto at_least = [&](int64_t axis, int64_t extent) {
    extents[axis] = std::max(extents[axis], std::min(sizes[axis], extent));
  };
  for (const Term& term : loop.terms) {
    AxisSet whole = term.kind == Term::Kind::map ? term.flat : 0;
    for (const size_t operand : term.operands) {
      if (loop.terms[operand].kind == Term::Kind::reduce) whole |= loop.terms[operand].flat;
    }
    for (int axis = 0; axis <= last; ++axis)
      at_least(axis, has_axis(whole, axis) ? sizes[axis] : 1);
  }
  at_least(last, kBlock);
  for (const Array* array :
       arrays_of(loop)) {  // A transposed array is read a cache line at a time.
    const int64_t axis = index_of(array->layout.strides, 1);
    if (axis >= 0 && array->layout.strides[last] != 0) at_least(axis, 2 * kBlock);
  }
  for (const Term& term : loop.terms) {
    int64_t covered = 1;
    for (int axis = last; axis >= 0 && term.kind == Term::Kind::reduce; --axis) {
      if (!has_axis(term.flat, axis)) continue;
      const int64_t wanted = divide_up(kLeastReduced, covered);
      at_least(axis, sizes[axis] < 4 * wanted && wanted > 1 ? sizes[axis] : wanted);
      covered *= extents[axis];
    }
  }
  return extents;
}

Ints tile_extents(Loop& loop) {
  int64_t widest = 4;
  for (const Term& term : loop.terms)
    widest = std::max(widest, is_float(term.dtype) ? size_of(term.dtype) : 0);
  const int64_t in_use = std::ssize(arrays_of(loop)) + 2;
  const int64_t vector_bytes = std::max<int64_t>(find_matmul_kernels(DType::f32).lanes * 4, 32);
  const int64_t budget =
      std::clamp(kCachedVectors / in_use, kLeastVectors, kMostVectors) * vector_bytes / widest;
  if (product(loop.sizes) <= budget * 3 / 2) return loop.sizes;
  Ints extents = least_extents(loop);
  for (size_t axis = extents.size(); axis-- > 0;) {
    const int64_t others = product(extents) / extents[axis], room = budget / others,
                  size = loop.sizes[axis];
    if (size <= room + room / 4) {
      extents[axis] = size;
    } else if (room > extents[axis]) {
      // Even tiles of whole blocks.
      const int64_t multiple =
          axis + 1 == extents.size() ? kBlock : kBlock / std::gcd(kBlock, others);
      const int64_t even = divide_up(size, divide_up(size, room));
      extents[axis] =
          std::clamp(multiple <= room ? round_up(even, multiple) : even, extents[axis], size);
    }
  }
  return extents;
}

// Walks the tiles. Along each axis the last may be smaller, and so needs code of its own.
class Tiles {
 public:
  struct Axis {
    int64_t count;
    size_t last_variant;  // What the last tile adds to the index of its code.
    Ints steps;           // In bytes, for each array.
  };

  Tiles(std::vector<Address> arrays, std::vector<Axis> axes, std::vector<TileCode> codes,
        int64_t cycles)
      : arrays_(std::move(arrays)),
        axes_(std::move(axes)),
        codes_(std::move(codes)),
        cycles_(cycles) {
    for (const Axis& axis : axes_) count_ *= axis.count;
    for (const TileCode& code : codes_)
      registers_bytes_ = std::max(registers_bytes_, code.scratch_bytes);
  }

  int64_t scratch_bytes() const {
    return registers_bytes_ + (kFirstArrayBase + std::ssize(arrays_)) * int64_t{sizeof(std::byte*)};
  }

  absl::Status operator()(const Frame& frame) const {
    frame.share(count_, cycles_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t tile = begin; tile < end; ++tile) run(frame, tile, frame.scratch(thread));
    });
    return absl::OkStatus();
  }

 private:
  void run(const Frame& frame, int64_t tile, std::byte* scratch) const {
    auto** const bases = reinterpret_cast<std::byte**>(scratch + registers_bytes_);
    std::byte** const corners = bases + kFirstArrayBase;
    const size_t arrays = arrays_.size();
    for (size_t i = 0; i < arrays; ++i) corners[i] = frame.at(arrays_[i]);
    size_t variant = 0;
    for (const Axis& axis : axes_) {
      const int64_t index = tile % axis.count;
      tile /= axis.count;
      if (index + 1 == axis.count) variant += axis.last_variant;
      for (size_t i = 0; i < arrays; ++i) corners[i] += index * axis.steps[i];
    }
    const TileCode& code = codes_[variant];
    bases[kScratchBase] = scratch;
    bases[kConstantBase] =
        reinterpret_cast<std::byte*>(const_cast<uint64_t*>(code.constants.data()));
    for (const Instruction& instruction : code.instructions) instruction.run(instruction, bases);
  }

  std::vector<Address> arrays_;
  std::vector<Axis> axes_;  // Those with more than one tile, innermost first.
  std::vector<TileCode> codes_;
  int64_t cycles_, count_ = 1, registers_bytes_ = 0;
};

// Sends each reduction that spans several tiles to an array with a result for each tile. Gives the
// loops that finish them: summing as a tree keeps the error small, and the order fixed.
std::vector<Loop> split_reductions(ProgramBuilder& program, Loop& loop, const Ints& extents) {
  std::vector<Loop> finishers;
  for (Store& store : loop.stores) {
    const Term& term = loop.terms[store.term];
    Ints partials = loop.sizes, results = loop.sizes;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (!has_axis(term.flat, static_cast<int64_t>(axis))) continue;
      partials[axis] = divide_up(loop.sizes[axis], extents[axis]);
      results[axis] = 1;
    }
    if (term.kind != Term::Kind::reduce || partials == results) continue;
    const Array result =
        store.array.with({results, store.array.layout.strides, store.array.layout.offset});
    store.array = program.temporary(term.dtype, partials);
    Loop& finisher = finishers.emplace_back(Loop{partials});
    Term reduce = term;
    reduce.kernel = term.combine;
    reduce.operands = {finisher.load(store.array)};
    finisher.store(finisher.add(reduce), result);
  }
  return finishers;
}

// Draws come in runs, so a loop whose tiles cut across those loads them from an array.
void draw_ahead(ProgramBuilder& program, Loop& loop, const Ints& extents) {
  for (Term& term : loop.terms) {
    if (term.kind != Term::Kind::draw || Layout{extents, term.array.layout.strides}.is_dense())
      continue;
    Loop all{{product(loop.sizes)}};
    const Array draws = program.temporary(term.dtype, all.sizes);
    all.store(all.draw(*term.random, term.array.with({{}, {}, term.array.layout.offset})), draws);
    emit_loop(program, std::move(all), "random");
    term = {.kind = Term::Kind::load,
            .dtype = draws.dtype,
            .array = draws.with({loop.sizes, term.array.layout.strides})};
  }
}

// While a tile is computed from the cache, memory would stand idle. So one or two maps fetch each
// loaded array's next tile as they go, where that is a contiguous stretch of floats. Stores are
// left alone: some cores write a whole line without reading it, and fetching it doubles their
// traffic.
void prefetch_next_tile(const std::vector<Array>& arrays, const Ints& extents, const Ints& steps,
                        TileCode& code) {
  const int64_t blocks = product(extents) / kBlock;
  std::vector<Instruction*> maps;
  for (Instruction& x : code.instructions) {
    if (x.is_map && x.rows * x.columns >= blocks) maps.push_back(&x);
  }
  Ints fetched = count_up(0, std::ssize(steps));
  std::erase_if(fetched, [&](int64_t i) {
    return !is_float(arrays[i].dtype) || !Layout{extents, arrays[i].layout.strides}.is_dense();
  });
  if (fetched.empty()) return;
  const int64_t sharing = std::clamp<int64_t>(std::ssize(maps) / std::ssize(fetched), 1, 2);
  for (int64_t n = 0; n < std::min(std::ssize(maps), sharing * std::ssize(fetched)); ++n) {
    const int64_t i = fetched[n / sharing],
                  step = divide_up(kBlock * size_of(arrays[i].dtype), sharing);
    maps[n]->ahead = {kFirstArrayBase + i, steps[i] + n % sharing * step * blocks, 0, step};
  }
}

}  // namespace

size_t Loop::add(Term term) {
  terms.push_back(std::move(term));
  return terms.size() - 1;
}

size_t Loop::load(const Array& array) {
  Term term{.kind = Term::Kind::load,
            .dtype = array.dtype,
            .array = array.with(array.layout.broadcast(sizes))};
  const int added = term.array.layout.rank() - array.layout.rank();
  for (int axis = 0; axis < term.array.layout.rank(); ++axis) {
    if (axis < added || array.layout.sizes[axis - added] == 1) term.flat |= AxisSet{1} << axis;
  }
  return add(std::move(term));
}

size_t Loop::constant(const Tensor& value) {
  const AxisSet all = (AxisSet{1} << sizes.size()) - 1;
  return add({.kind = Term::Kind::constant, .dtype = value.dtype(), .flat = all, .value = value});
}

size_t Loop::draw(const NodeData& random, const Array& run) {
  Layout places = Layout::dense(sizes);
  places.offset = run.layout.offset;
  return add({.kind = Term::Kind::draw,
              .dtype = random.dtype(),
              .array = run.with(places),
              .kernel = find_random_kernel(random.dtype()),
              .operands = {constant(Tensor::scalar(random.get("seed"))),
                           constant(Tensor::scalar(random.get("stream"))), load(run)},
              .random = &random});
}

void Loop::store(size_t term, const Array& array) {
  stores.push_back({term, array.with(array.layout.broadcast(sizes))});
}

Ints Loop::best_order() const {
  std::map<Ints, int> votes;
  Ints best = count_up(0, std::ssize(sizes));
  const auto vote = [&](const Layout& layout) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] > 1 && layout.strides[axis] == 0) return;
    }
    const Ints order = memory_order(layout);
    if (++votes[order]; votes[order] > votes[best]) best = order;
  };
  for (const Store& store : stores) vote(store.array.layout);
  for (const Term& term : terms) {
    if (term.kind == Term::Kind::load) vote(term.array.layout);
  }
  for (const Term& term : terms) {
    for (const size_t operand :
         term.kind == Term::Kind::map ? term.operands : std::vector<size_t>()) {
      if (is_scattered_window(terms[operand].flat, sizes, best))
        std::ranges::stable_partition(
            best, [&](int64_t axis) { return has_axis(terms[operand].flat, axis); });
    }
  }
  return best;
}

void emit_loop(ProgramBuilder& program, Loop loop, std::string_view name) {
  if (product(loop.sizes) == 0) return;
  simplify_axes(loop);
  const Ints extents = tile_extents(loop);
  draw_ahead(program, loop, extents);
  const size_t first_store = arrays_of(loop).size() - loop.stores.size();
  std::vector<Loop> finishers = split_reductions(program, loop, extents);
  std::vector<Array> arrays;
  for (const Array* array : arrays_of(loop)) arrays.push_back(*array);

  std::vector<Tiles::Axis> axes;
  std::vector<Ints> variants = {extents};
  for (int axis = static_cast<int>(extents.size()); axis-- > 0;) {
    if (extents[axis] == loop.sizes[axis]) continue;
    const int64_t rest = loop.sizes[axis] % extents[axis];
    Tiles::Axis& along = axes.emplace_back(
        Tiles::Axis{divide_up(loop.sizes[axis], extents[axis]), rest == 0 ? 0 : variants.size()});
    for (size_t i = 0; i < along.last_variant; ++i) variants.emplace_back(variants[i])[axis] = rest;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool is_partial =
          i >= first_store && has_axis(loop.terms[loop.stores[i - first_store].term].flat, axis);
      along.steps.push_back(arrays[i].layout.strides[axis] * (is_partial ? 1 : extents[axis]) *
                            size_of(arrays[i].dtype));
    }
  }
  std::vector<TileCode> codes;
  codes.reserve(variants.size());
  for (const Ints& variant : variants) codes.push_back(compile_tile(loop, variant));
  if (product(loop.sizes) * std::ssize(arrays) > kPrefetchFromElements) {
    for (TileCode& code : codes)
      prefetch_next_tile(arrays, extents,
                         axes.empty() ? Ints() : part_of(axes[0].steps, 0, first_store), code);
  }
  const int64_t cycles = product(loop.sizes) * std::ssize(loop.terms) / 6;
  Tiles tiles({arrays.begin(), arrays.end()}, std::move(axes), std::move(codes), cycles);
  const int64_t scratch_bytes = tiles.scratch_bytes();
  program.emit(name, arrays, std::move(tiles), scratch_bytes);
  for (Loop& finisher : finishers) emit_loop(program, std::move(finisher), "combine");
}

void emit_copy(ProgramBuilder& program, const Array& from, const Array& to) {
  Loop loop{to.layout.sizes};
  loop.store(loop.load(from.with(from.layout.broadcast(loop.sizes))), to);
  emit_loop(program, std::move(loop), "copy");
}

void emit_map(ProgramBuilder& program, std::string_view name, const Array& a, const Array& b,
              const Array& out) {
  Loop loop{out.layout.sizes};
  const std::vector operands = {loop.load(a), loop.load(b)};
  loop.store(loop.add({.kind = Term::Kind::map,
                       .dtype = out.dtype,
                       .kernel = find_kernel(name, out.dtype),
                       .operands = operands}),
             out);
  emit_loop(program, std::move(loop), name);
}

void emit_zeros(ProgramBuilder& program, const Array& to) {
  emit_copy(program, program.constant(Tensor::zeros({}, to.dtype)), to);
}

Array in_order(ProgramBuilder& program, const Array& array, const Ints& order) {
  if (array.layout.permute(order).is_dense()) return array;
  Array copy = program.temporary(array.dtype, array.layout.sizes, order);
  emit_copy(program, array, copy);
  return copy;
}

Array row_major(ProgramBuilder& program, const Array& array) {
  return in_order(program, array, count_up(0, array.layout.rank()));
}

}  // namespace lazygrad::cpu
