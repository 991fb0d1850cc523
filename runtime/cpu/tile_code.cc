#include "lazygrad/runtime/cpu/tile_code.h"

#include <cstring>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/memory.h"

namespace lazygrad::cpu {
namespace {

// Where a term's part of the tile is. Until they get their space, registers have negative bases.
struct Place {
  int64_t base = 0;
  DType dtype = DType::f32;
  Layout layout;

  bool is_register() const { return base < 0; }
};

// How a map walks its tile: as one run of blocks, or as rows of them.
struct Walk {
  Ints extents;
  int64_t rows, columns;
};

class TileCompiler {
 public:
  TileCompiler(const Loop& loop, const Ints& extents)
      : loop_(loop),
        extents_(extents),
        places_(loop.terms.size()),
        store_of_(loop.terms.size(), -1) {}

  TileCode compile() && {
    int64_t base = kFirstArrayBase;
    for (size_t i = 0; i < loop_.terms.size(); ++i) {
      const Term& term = loop_.terms[i];
      if (term.kind == Term::Kind::load || term.kind == Term::Kind::draw)
        places_[i] = place_in(term.array, base++, term);
      for (const size_t operand : term.operands) {
        if (loop_.terms[operand].kind == Term::Kind::load)
          last_read_[loop_.terms[operand].array.buffer] = i;
      }
    }
    for (const Store& store : loop_.stores) {
      store_of_[store.term] = std::ssize(targets_);
      targets_.push_back(place_in(store.array, base++, loop_.terms[store.term]));
    }
    for (size_t i = 0; i < loop_.terms.size(); ++i) {
      const Term& term = loop_.terms[i];
      if (term.kind == Term::Kind::constant) places_[i] = add_constant(term);
      if (term.kind == Term::Kind::draw) places_[i] = add_draws(i);
      if (term.kind == Term::Kind::map) places_[i] = add_map(i);
      if (term.kind == Term::Kind::reduce) places_[i] = add_reduction(term);
    }
    for (size_t i = 0; i < targets_.size(); ++i) {
      const Place& value = places_[loop_.stores[i].term];
      if (value.base != targets_[i].base) add_copy(value, targets_[i]);
    }
    assign_registers();
    return std::move(code_);
  }

 private:
  Ints extents_of(const Term& term) const {
    Ints extents = extents_;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (has_axis(term.flat, static_cast<int64_t>(axis))) extents[axis] = 1;
    }
    return extents;
  }

  Place place_in(const Array& array, int64_t base, const Term& term) const {
    return {base, array.dtype, {extents_of(term), array.layout.strides}};
  }

  Place new_register(DType dtype, Ints extents) {
    registers_.push_back({round_up(product(extents), kBlock) * size_of(dtype)});
    return {-std::ssize(registers_), dtype, Layout::dense(std::move(extents))};
  }

  static Stream stream(const Place& place, int64_t row, int64_t step, int64_t offset = 0) {
    const int64_t size = size_of(place.dtype);
    return {place.base, (place.layout.offset + offset) * size, row * size, step * size};
  }

  Place add_constant(const Term& term) {
    const int64_t size = size_of(term.dtype), offset = std::ssize(code_.constants) * 8 / size;
    code_.constants.resize(code_.constants.size() + kBlock * size / 8);
    for (int64_t i = offset; i < offset + kBlock; ++i) {
      std::memcpy(reinterpret_cast<std::byte*>(code_.constants.data()) + i * size,
                  term.value.bytes(), size);
    }
    return {kConstantBase, term.dtype, {extents_of(term), Ints(extents_.size()), offset}};
  }

  // An instruction copies two axes: the one that the target is contiguous in, and the source's.
  void add_copy(const Place& from, const Place& to) {
    std::vector<Layout> both = {to.layout, from.layout.broadcast(to.layout.sizes)};
    const Ints order = memory_order(to.layout);
    for (Layout& layout : both) layout = layout.permute(order);
    merge_axes(both, 2);
    const Ints& sizes = both[0].sizes;
    int64_t last = both[0].rank() - 1;
    const int64_t unit = index_of(both[1].strides, 1);
    const bool transposes = both[1].strides[last] != 0 && unit >= 0 && unit != last;
    int64_t row = transposes ? unit : last - 1;
    // Too little for an instruction of its own: the longest axis takes the place of one.
    if (const int64_t longest = std::ranges::max_element(sizes) - sizes.begin();
        sizes[row] * sizes[last] < 2 * kBlock && longest != row && longest != last)
      row = std::exchange(last, longest);
    Instruction copy{.run = find_kernel("copy", to.dtype),
                     .rows = both[0].sizes[row],
                     .columns = both[0].sizes[last]};
    for (Layout& layout : both) {
      layout.sizes[row] = layout.sizes[last] = 1;
      layout.offset = 0;
    }
    const Ints targets = both[0].offsets(), sources = both[1].offsets();
    for (size_t i = 0; i < targets.size(); ++i) {
      copy.out = stream(to, both[0].strides[row], both[0].strides[last], targets[i]);
      copy.in[0] = stream(from, both[1].strides[row], both[1].strides[last], sources[i]);
      code_.instructions.push_back(copy);
    }
  }

  // A register with `source`, a view of the term, broadcast to those extents. Later instructions
  // reuse it. `split_into` tells apart the views that cut the tile into rows.
  Place copy_of(size_t term, const Place& source, const Ints& extents, int64_t split_into = 0) {
    const auto [found, is_new] = copies_.try_emplace({term, split_into, extents});
    if (is_new) found->second = spread(source, extents);
    return found->second;
  }

  // Short rows copy slowly. So where they all hold the same, a few are made, and copied as one.
  Place spread(const Place& source, const Ints& extents) {
    const size_t axis =
        std::ranges::find_if(extents, [](int64_t x) { return x > 1; }) - extents.begin();
    Place few = source;
    few.layout = source.layout.broadcast(extents);
    if (axis + 1 >= extents.size() || few.layout.strides[axis] != 0 || extents[axis] < 3 * kBlock ||
        extents.back() >= kBlock) {
      Place all = new_register(source.dtype, extents);
      add_copy(source, all);
      return all;
    }
    few.layout.sizes[axis] = kBlock;
    const Place first = spread(few, few.layout.sizes);
    const int64_t length = first.layout.count();
    Place all = new_register(source.dtype, {divide_up(extents[axis], kBlock), length});
    add_copy({first.base, first.dtype, Layout::dense({length})}, all);
    all.layout = Layout::dense(extents);
    return all;
  }

  // The place as the walk's rows and columns, if it is evenly spaced that way.
  static std::optional<Layout> as_matrix(const Place& place, const Walk& walk) {
    return place.layout.broadcast(walk.extents).reshaped({walk.rows, walk.columns});
  }

  static std::optional<Stream> in_place(const Place& place, const Walk& walk) {
    if (place.base == kConstantBase) return stream(place, 0, 0);
    const std::optional<Layout> matrix = as_matrix(place, walk);
    if (!matrix || matrix->strides[1] != 1 || (walk.columns % kBlock != 0 && !place.is_register()))
      return std::nullopt;
    return stream(place, matrix->strides[0], kBlock);
  }

  Stream read(size_t term, const Walk& walk) {
    const Place& place = places_[term];
    if (const std::optional<Stream> direct = in_place(place, walk)) return *direct;
    // A value that is the same along each row needs just one block for the row.
    if (const std::optional<Layout> matrix = as_matrix(place, walk);
        matrix && (matrix->strides[1] == 0 || walk.columns == 1)) {
      const int64_t rows = matrix->strides[0] == 0 ? 1 : walk.rows;
      const Place column{
          place.base, place.dtype, {{rows, 1}, {matrix->strides[0], 0}, place.layout.offset}};
      return stream(copy_of(term, column, {rows, kBlock}, walk.rows), rows == 1 ? 0 : kBlock, 0);
    }
    return stream(copy_of(term, place, walk.extents), walk.columns, kBlock);
  }

  Walk choose_walk(const Term& term, const Place* target) const {
    const Ints extents = extents_of(term);
    Walk flat{extents, 1, product(extents)};
    const auto is_flat = [&](const Place& place) { return as_matrix(place, flat).has_value(); };
    if ((target == nullptr || is_flat(*target)) &&
        std::all_of(term.operands.begin(), term.operands.end(),
                    [&](size_t i) { return is_flat(places_[i]); })) {
      return flat;
    }
    // Rows of whole blocks, as long as they can be without making more operands need a copy.
    Walk best = flat;
    int64_t most = 0, columns = 1;
    for (size_t axis = extents.size(); axis-- > 1;) {
      columns *= extents[axis];
      if (extents[axis] == 1 || columns % kBlock != 0) continue;
      const Walk walk{extents, flat.columns / columns, columns};
      const auto fits = [&](const Place& place) { return as_matrix(place, walk).has_value(); };
      const int64_t count =
          (target != nullptr && fits(*target) ? 1 : 0) +
          std::ranges::count_if(term.operands, [&](size_t i) { return fits(places_[i]); });
      if (count >= std::exchange(most, std::max(most, count))) best = walk;
    }
    return best;
  }

  Place add_map(size_t index) {
    const Term& term = loop_.terms[index];
    const Place* target = nullptr;
    if (store_of_[index] >=
        0) {  // Straight into its array, unless the old values are still needed.
      const auto old = last_read_.find(loop_.stores[store_of_[index]].array.buffer);
      if (old == last_read_.end() || old->second <= index) target = &targets_[store_of_[index]];
    }
    const Walk walk = choose_walk(term, target);
    Instruction map{.run = term.kernel,
                    .rows = walk.rows,
                    .columns = divide_up(walk.columns, kBlock),
                    .is_map = true};
    for (size_t i = 0; i < term.operands.size(); ++i) map.in[i] = read(term.operands[i], walk);
    const std::optional<Stream> direct = target != nullptr ? in_place(*target, walk) : std::nullopt;
    Place result = direct ? *target : new_register(term.dtype, walk.extents);
    map.out = direct.value_or(stream(result, walk.columns, kBlock));
    code_.instructions.push_back(map);
    return result;
  }

  Place add_draws(size_t index) {
    const Term& term = loop_.terms[index];
    Place result = new_register(term.dtype, extents_);
    Instruction draw{.run = term.kernel,
                     .columns = product(extents_),
                     .out = stream(result, 0, 0),
                     .is_map = true};
    for (size_t i = 0; i < 4; ++i)
      draw.in[i] = stream(places_[i < 3 ? term.operands[i] : index], 0, 0);
    code_.instructions.push_back(draw);
    return result;
  }

  // One instruction for each stretch of reduced axes, and one even if there is nothing to reduce.
  Place add_reduction(const Term& term) {
    Ints extents = extents_of(loop_.terms[term.operands[0]]);
    Instruction reduce{.run = term.kernel};
    for (size_t i = 0; const size_t operand : term.operands) {
      const Place& place = places_[operand];
      reduce.in[i++] =
          stream(place.layout.is_dense() ? place : copy_of(operand, place, extents), 0, 0);
    }
    const auto add = [&](int64_t begin, int64_t end) {
      reduce.outer = product(part_of(extents, 0, begin));
      reduce.rows = product(part_of(extents, begin, end));
      reduce.columns = product(part_of(extents, end));
      std::fill(extents.begin() + begin, extents.begin() + end, 1);
      Place result = new_register(term.dtype, extents);
      reduce.out = stream(result, 0, 0);
      code_.instructions.push_back(reduce);
      reduce = {.run = term.combine, .in = {reduce.out}};
      return result;
    };
    std::optional<Place> result;
    for (int64_t begin = 0, end = 0; begin < std::ssize(extents);
         begin = std::max(end, begin + 1)) {
      end = begin;
      while (end < std::ssize(extents) && (has_axis(term.flat, end) || extents[end] == 1)) ++end;
      if (product(part_of(extents, begin, end)) > 1) result = add(begin, end);
    }
    return result ? *result : add(0, 0);
  }

  void assign_registers() {
    const auto for_each_register = [&](auto f) {
      for (int64_t i = 0; i < std::ssize(code_.instructions); ++i) {
        auto& in = code_.instructions[i].in;
        for (Stream* stream : {&code_.instructions[i].out, in.data(), &in[1], &in[2], &in[3]}) {
          if (stream->base < 0) f(i, -stream->base - 1, *stream);
        }
      }
    };
    for_each_register(
        [&](int64_t step, int64_t number, Stream&) { registers_[number].add_use(step); });
    const MemoryPlan plan = plan_memory(registers_);
    for_each_register([&](int64_t, int64_t number, Stream& stream) {
      stream.base = kScratchBase;
      stream.offset += plan.offsets[number];
    });
    code_.scratch_bytes = plan.bytes;
  }

  const Loop& loop_;
  const Ints& extents_;
  std::vector<Place> places_, targets_;
  std::map<std::tuple<size_t, int64_t, Ints>, Place> copies_;
  Ints store_of_;
  std::map<size_t, size_t> last_read_;  // The last term that reads each buffer.
  std::vector<Lifetime> registers_;
  TileCode code_;
};

}  // namespace

TileCode compile_tile(const Loop& loop, const Ints& extents) {
  return TileCompiler(loop, extents).compile();
}

}  // namespace lazygrad::cpu
