#include "lazygrad/runtime/offload/placement.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/flops.h"

namespace lazygrad {
namespace {

// A stage must do this much arithmetic, and one operation more for each byte that it moves.
constexpr double kLeastWorkOfALaunch = 20'000;

int64_t bytes_of(const Value& value) { return type_of(value).byte_size(); }

// Stages start by level, and within one the host comes last, so that the others work meanwhile.
struct Turn {
  int level = 0;
  Place place = kHost;

  bool operator<(const Turn& other) const {
    return std::tuple(level, place == kHost, place) <
           std::tuple(other.level, other.place == kHost, other.place);
  }
};
constexpr Turn kScalarsTurn = {-1};  // For what the host makes from scalars alone.

class Placer {
 public:
  Placer(const Graph& graph, const Values& roots, const Places& places, bool allow_fallback)
      : graph_(graph),
        roots_(roots),
        order_(topological_order(roots)),
        places_(places),
        allow_fallback_(allow_fallback) {
    for (const Value& root : roots) needs_buffer_.insert(root.node.get());
  }

  absl::StatusOr<Placement> run() {
    for (const NodePtr& node : order_) LG_RETURN_IF_ERROR(place(node));
    std::map<Turn, Stage> stages = make_stages();
    if (allow_fallback_ && move_small_stages_home(stages)) stages = make_stages();
    Placement made{.scalars = scalars_};
    for (auto& [turn, stage] : stages) made.stages.push_back(std::move(stage));
    return made;
  }

 private:
  bool is_scalar(const Value& value) const { return scalars_.contains(value.node.get()); }

  std::optional<std::string> refusal(const NodePtr& node, Place place) const {
    if (place == kHost) return std::nullopt;
    return places_[place].refusal(node, [&](const Value& x) { return is_scalar(x); });
  }

  absl::Status refused(const NodePtr& node, Place place) const {
    return refusal_error(*node, places_[place].info().name, refusal(node, place).value_or(""));
  }

  // The pin of a variable that it reads, directly or through nodes that have no place.
  Place pin_near(const NodeData& node) const {
    for (const Value& operand : node.operands) {
      if (const auto pin = variable_pins_.find(operand.node.get()); pin != variable_pins_.end())
        return pin->second;
    }
    return kNoPin;
  }

  bool has_free_operands(const NodeData& node) const {
    return std::ranges::all_of(node.operands, [&](const Value& x) {
      return is_scalar(x) || free_.contains(x.node.get());
    });
  }

  // Work that is cheaper to repeat than to move has no place: each stage that needs it does it.
  bool is_loose(const NodePtr& node) const {
    const bool is_cheap =
        node->op->view != nullptr || (node->op->elementwise && has_free_operands(*node));
    bool is_taken = is_cheap && !needs_buffer_.contains(node.get());
    for (Place place = 1; place < places_.count(); ++place)
      is_taken = is_taken && !refusal(node, place);
    return is_taken;
  }

  // Of the listed places that take it, the one that has most of its operands, or else the first.
  Place best_listed(const NodePtr& node) const {
    std::vector<int64_t> held(places_.count());
    for (const Value& operand : node->operands) {
      const NodeData* source = operand.node.get();
      while (source->op->view != nullptr && !place_of_.contains(source))
        source = source->operands[0].node.get();
      if (place_of_.contains(source) && place_of_.at(source) != kHost)
        held[place_of_.at(source)] += bytes_of(operand);
    }
    Place best = kNoPin;
    for (const Place place : places_.listed()) {
      if ((best == kNoPin || (best != kHost && held[place] > held[best])) && !refusal(node, place))
        best = place;
    }
    return best;
  }

  // Not a fallback: users' kernels, empty values, and what comes from single numbers alone.
  bool is_for_the_host(const NodeData& node) const {
    const auto is_empty = [](const Value& x) { return bytes_of(x) == 0; };
    return node.is("call") || node.shape().count() == 0 ||
           std::ranges::any_of(node.operands, is_empty) || from_numbers_.contains(&node);
  }

  void note_leaf(const NodeData& leaf) {
    free_.insert(&leaf);
    if (leaf.op == &kVariable ? leaf.shape().rank() == 0 : leaf.shape().count() == 1)
      scalars_.insert(&leaf);
    const Place pin =
        leaf.op == &kVariable ? places_.pin_of(leaf.get<std::string>("name")) : kNoPin;
    if (pin != kNoPin) variable_pins_[&leaf] = pin;
  }

  absl::Status place(const NodePtr& node) {
    const NodeData* const key = node.get();
    if (is_leaf(*node)) {
      note_leaf(*node);
      return absl::OkStatus();
    }
    const auto all_operands = [&](auto has) { return std::ranges::all_of(node->operands, has); };
    if (!node->is("broadcast_to") && all_operands([&](const Value& x) {
          return x.shape().count() == 1 || from_numbers_.contains(x.node.get());
        }))
      from_numbers_.insert(key);
    if (node->pin <= kHost && all_operands([&](const Value& x) { return is_scalar(x); }) &&
        std::ranges::all_of(node->results, [](const Type& y) { return y.shape.count() == 1; })) {
      scalars_.insert(key);
      place_of_[key] = kHost;
      return absl::OkStatus();
    }
    const Place near = pin_near(*node);
    if (node->pin == kNoPin && is_loose(node)) {
      if (has_free_operands(*node)) free_.insert(key);
      if (near != kNoPin) variable_pins_[key] = near;
      return absl::OkStatus();
    }
    Place chosen = node->pin != kNoPin ? node->pin : near;
    if (chosen != kNoPin && refusal(node, chosen)) {
      if (node->pin != kNoPin && !is_for_the_host(*node)) return refused(node, chosen);
      chosen = kNoPin;
    }
    if (chosen != kNoPin) pinned_.insert(key);
    if (chosen == kNoPin) chosen = best_listed(node);
    if (chosen == kNoPin && !allow_fallback_ && !is_for_the_host(*node))
      return refused(node, places_.listed()[0]);
    place_of_[key] = std::max(chosen, kHost);
    return absl::OkStatus();
  }

  // Each node takes the earliest turn of its place that comes after its operands'.
  void take_turns() {
    NodeMap<std::vector<int>> ready;  // The first level at which each place can have it.
    for (const NodePtr& node : order_) {
      std::vector<int> levels(places_.count());
      for (const Value& operand : node->operands) {
        const std::vector<int>& needed = ready[operand.node.get()];
        std::ranges::transform(levels, needed, levels.begin(), std::ranges::max);
      }
      if (const auto placed = place_of_.find(node.get()); placed != place_of_.end()) {
        const bool is_early =
            placed->second == kHost && !node->is("call") &&
            std::ranges::all_of(node->operands, [&](const Value& x) {
              const auto made = turn_of_.find(x.node.get());
              return is_scalar(x) && (made == turn_of_.end() || made->second.level < 0);
            });
        const Turn turn = is_early ? kScalarsTurn : Turn{levels[placed->second], placed->second};
        turn_of_[node.get()] = turn;
        std::ranges::fill(levels, turn.level + 1);
        levels[turn.place] = std::max(turn.level, 0);
      }
      ready[node.get()] = std::move(levels);
    }
  }

  std::map<Turn, Stage> make_stages() {
    take_turns();
    std::map<Turn, Stage> stages;
    ValueSet stored;
    const auto store = [&](const Value& value) {
      if (is_leaf(*value.node) || !stored.insert(value).second) return;
      const Turn turn = turn_of_.at(value.node.get());
      stages.try_emplace(turn, Stage{turn.place}).first->second.results.push_back(value);
    };
    for (const Value& root : roots_) store(root);
    // From the last, since a stage's inputs are results of earlier ones.
    for (auto it = stages.end(); it != stages.begin();) {
      auto& [turn, stage] = *--it;
      ValueSet seen;
      for (Values pending = stage.results; !pending.empty();) {
        const Value value = std::move(pending.back());
        pending.pop_back();
        if (!seen.insert(value).second || (value.node->op == &kConstant && is_scalar(value)))
          continue;
        const auto made = turn_of_.find(value.node.get());
        if (is_leaf(*value.node) || (made != turn_of_.end() && made->second < turn)) {
          stage.inputs.push_back(value);
          store(value);
        } else {
          pending = joined(std::move(pending), value.node->operands);
        }
      }
    }
    return stages;
  }

  // Gives whether there were any.
  bool move_small_stages_home(const std::map<Turn, Stage>& stages) {
    std::map<Turn, double> gain;
    const FlopCounter counter{graph_};
    for (const auto& [node, turn] : turn_of_) {
      if (turn.place != kHost) gain[turn] += pinned_.contains(node) ? INFINITY : counter.of(*node);
    }
    for (const auto& [turn, stage] : stages) {
      for (const Value& input : stage.inputs) {
        const auto made = turn_of_.find(input.node.get());
        const auto bytes = static_cast<double>(bytes_of(input));
        if (input.node->op == &kInput) gain[turn] -= bytes;
        if (made == turn_of_.end() || is_scalar(input)) continue;
        // Moving either end home would also move what they share.
        const double cost = made->second.place == turn.place ? -bytes : bytes;
        gain[turn] -= cost;
        gain[made->second] -= cost;
      }
    }
    bool has_moved = false;
    for (auto& [node, place] : place_of_) {
      if (place == kHost || gain[turn_of_[node]] >= kLeastWorkOfALaunch) continue;
      place = kHost;
      has_moved = true;
    }
    return has_moved;
  }

  const Graph& graph_;
  const Values& roots_;
  const std::vector<NodePtr> order_;
  const Places& places_;
  const bool allow_fallback_;
  NodeSet needs_buffer_, scalars_, from_numbers_, pinned_;
  NodeSet free_;  // Leaves, and what is loose and comes from leaves alone.
  NodeMap<Place> place_of_, variable_pins_;
  NodeMap<Turn> turn_of_;
};

}  // namespace

absl::StatusOr<Placement> place_nodes(const Graph& graph, const Values& roots, const Places& places,
                                      bool allow_fallback) {
  return Placer(graph, roots, places, allow_fallback).run();
}

}  // namespace lazygrad
