#include "lazygrad/runtime/plan.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/cpu/cpu_device.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/runtime/offload/offload.h"
#include "lazygrad/runtime/passes/passes.h"
#include "lazygrad/runtime/reference/reference_device.h"
#include "lazygrad/runtime/scheduler.h"

namespace lazygrad {
namespace {

constexpr int kMaxThreads = 1024;

Mode mode_of(const StoredEntry& entry) {
  if (entry.mode) return *entry.mode;
  if (!entry.updates.empty()) return Mode::training;
  for (const NodePtr& node : topological_order_with_regions(entry.roots())) {
    if (node->is("derivative") && node->get("of_variable") != 0) return Mode::training;
  }
  return Mode::inference;
}

// Adds the updates that nodes such as batch norm ask for. Those of one variable apply in turn.
absl::Status add_implied_updates(const Graph& graph, StoredEntry& entry) {
  const size_t given = entry.updates.size();
  ValueSet applied;
  ValueMap<size_t> place;
  for (size_t i = 0; i < given; ++i) place[entry.updates[i].first] = i;
  for (const NodePtr& node : topological_order(entry.roots())) {
    if (!node->is("with_update")) continue;
    const Value &variable = node->operands[2], &value = node->operands[3];
    const Tensor* enabled = constant_of(node->operands[1]);
    if (variable.node->op != &kVariable || (enabled != nullptr && !enabled->item<bool>())) continue;
    if (!applied.insert(value).second) continue;
    const auto [found, is_new] = place.try_emplace(variable, entry.updates.size());
    if (is_new) {
      entry.updates.emplace_back(variable, value);
    } else if (found->second < given) {
      return invalid(describe(*value.node), ": variable '", variable.node->get<std::string>("name"),
                     "' is updated twice");
    } else {
      Value& so_far = entry.updates[found->second].second;
      Values operands = value.node->operands;
      std::ranges::replace(operands, variable, so_far);
      const Node next = spread_error(with_operands(graph, value.node, to_nodes(graph, operands)),
                                     value.node->results.size())[value.index];
      LG_RETURN_IF_ERROR(next.status());
      so_far = next.value();
    }
  }
  return absl::OkStatus();
}

using Pass = std::function<Nodes(const Graph&, const Values&)>;

absl::StatusOr<Values> run_passes(const std::vector<Pass>& passes, const Graph& graph,
                                  Values roots) {
  for (const Pass& pass : passes) {
    const Nodes results = pass(graph, roots);
    LG_RETURN_IF_ERROR(first_error(results));
    roots = to_values(results);
  }
  return roots;
}

Pass expansion_for(const Device& device) {
  return [&](const Graph& g, const Values& v) {
    return expand_composites(g, v, [&](const NodePtr& node) {
      return device.takes_whole(*node) && !device.refusal(*node);
    });
  };
}

// A composite stays whole only if it may go to any of the accelerators.
Pass expansion_for(const Places& places) {
  return [&](const Graph& g, const Values& v) {
    return expand_composites(g, v, [&](const NodePtr& node) {
      const auto is_scalar = [](const Value& x) { return x.shape().rank() == 0; };
      for (Place place = 1; place < places.count(); ++place) {
        if (places[place].refusal(node, is_scalar)) return false;
      }
      return true;
    });
  };
}

std::vector<Pass> passes_for(const Share& given, const StoredEntry& entry) {
  BatchShare share{given.rank, given.ranks};
  for (const NodePtr& input : inputs_of(entry)) {
    if (input->shape().rank() == 0) continue;
    share.whole[input->shape()[0].name()] = given.whole_rows;
    share.first[input->shape()[0].name()] = given.first_row;
  }
  return {merge_scans,
          [share](const Graph& g, const Values& v) { return share_batch(g, v, share); }};
}

std::vector<Pass> passes_for(const Device& host, const Places* accelerators,
                             const SessionOptions& options, const Sizes& sizes, Mode mode,
                             bool has_loops) {
  std::vector<Pass> passes;
  const auto add = [&](bool is_wanted, const std::vector<Pass>& more) {
    if (is_wanted) passes = joined(std::move(passes), more);
  };
  const std::vector<Pass> clean_up = {fold_constants, simplify, merge_duplicates};
  const bool offloads = accelerators != nullptr;

  add(true, {merge_scans, [&sizes, mode](const Graph& g, const Values& v) {
               return specialize(g, v, sizes, mode);
             }});
  add(options.check_finite, {check_finite});
  const Pass expansion = offloads ? expansion_for(*accelerators) : expansion_for(host);
  add(true, {expansion});
  add(options.optimize, clean_up);
  add(options.optimize && has_loops, joined<Pass>({tighten_loops}, clean_up));
  add(options.optimize && !offloads && host.name() == "cpu",
      {project_tables,
       [&](const Graph& g, const Values& v) { return slice_batch(g, v, options.batch_slices); }});
  add(offloads, {unroll_scans, saturate_casts, expansion,
                 [](const Graph& g, const Values& v) { return detach_checks(g, v, kHost); }});
  add(offloads && options.optimize, clean_up);
  return passes;
}

// Fills in what the plan reads, and gives the function of those.
absl::StatusOr<Part> function_of_leaves(const Graph& graph, const StoredEntry& entry,
                                        const Values& roots, Plan& plan) {
  Values inputs, variables, run_counts;
  NodeMap<size_t> place;
  const auto add_variable = [&](const NodePtr& node) {
    if (place.try_emplace(node.get(), variables.size()).second) variables.push_back({node});
    return place[node.get()];
  };
  for (const NodePtr& node : topological_order(roots)) {
    if (node->op == &kInput) inputs.push_back({node});
    if (node->op == &kVariable) add_variable(node);
    if (node->op == &kRunCount) run_counts.push_back({node});
  }
  Part part{.graph = graph, .overwrites = std::vector<int>(entry.outputs.size(), -1)};
  for (size_t i = 0; i < entry.outputs.size(); ++i)
    plan.outputs.emplace_back(entry.outputs[i].first, type_of(roots[i]));
  for (const auto& [variable, value] : entry.updates) {
    if (const Type found = type_of(roots[part.overwrites.size()]); found != type_of(variable)) {
      return invalid("variable '", variable.node->get<std::string>("name"), "' is ",
                     type_of(variable), ", but its update is ", found);
    }
    plan.updated.push_back(add_variable(variable.node));
    part.overwrites.push_back(static_cast<int>(inputs.size() + plan.updated.back()));
  }
  for (const Value& input : inputs)
    plan.inputs.emplace_back(input.node->get<std::string>("name"), type_of(input));
  for (const Value& variable : variables) plan.variables.push_back(variable.node);
  plan.draws = !run_counts.empty();

  const Node run_count = plan.draws ? Node(graph, run_counts[0]) : run_count_node(graph);
  const Nodes results =
      run_counts.size() < 2
          ? to_nodes(graph, roots)
          : rewrite(graph, roots, nullptr,
                    {.from = run_counts, .to = Nodes(run_counts.size(), run_count)});
  part.function = {joined(joined(inputs, variables), {run_count.value()}), to_values(results)};
  return part;
}

}  // namespace

int64_t Plan::output_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, type] : outputs) bytes += type.byte_size();
  return bytes;
}

Planner::Planner(SessionOptions given, std::unique_ptr<Places> places)
    : options(std::move(given)),
      places(std::move(places)),
      pool_(options.threads > 0 ? options.threads : available_cores()),
      cpu_(make_cpu_device(pool_, {.fuse = options.optimize,
                                   .reuse_buffers = options.reuse_buffers,
                                   .mixed_precision = options.mixed_precision})),
      reference_(make_reference_device()) {}

absl::StatusOr<std::unique_ptr<Planner>> Planner::create(SessionOptions options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return invalid("threads must be from 0 to ", kMaxThreads, ", not ", options.threads);
  }
  LG_ASSIGN_OR_RETURN(std::unique_ptr<Places> places, Places::open(options));
  return std::unique_ptr<Planner>(new Planner(std::move(options), std::move(places)));
}

absl::StatusOr<Plan> Planner::plan(const Graph& graph, const StoredEntry& entry, const Sizes& sizes,
                                   KernelLog* log, const Share* share) const {
  LG_RETURN_IF_ERROR(places->check_pins(graph));
  Targets targets{.accelerators = places->has_accelerators() ? places.get() : nullptr};
  targets.keeps_copies = !options.memory_limit_bytes;
  if (!places->is_host_reference()) targets.host.push_back(cpu_.get());
  if (places->is_host_reference() || options.allow_fallback || places->has_accelerators())
    targets.host.push_back(reference_.get());
  if (share == nullptr) return plan_on(targets, options, graph, entry, sizes, log);
  SessionOptions with_kernel = options;
  with_kernel.kernels[kRanksKernel] = share->sum;
  targets.share = share;
  return plan_on(targets, with_kernel, graph, entry, sizes, log);
}

absl::StatusOr<Plan> Planner::plan_initial_values(const Graph& graph,
                                                  const StoredEntry& entry) const {
  return plan_on({{cpu_.get(), reference_.get()}}, {.kernels = options.kernels}, graph, entry, {},
                 nullptr);
}

absl::StatusOr<Plan> Planner::plan_on(const Targets& targets, const SessionOptions& how,
                                      const Graph& graph, const StoredEntry& given,
                                      const Sizes& sizes, KernelLog* log) const {
  StoredEntry entry = given;
  const Mode mode = mode_of(entry);
  if (mode == Mode::training && !entry.only_reads)
    LG_RETURN_IF_ERROR(add_implied_updates(graph, entry));
  const Device& host = *targets.host[0];
  Values wanted = entry.roots();
  if (targets.accelerators != nullptr && !how.pins.empty())
    wanted = to_values(
        pin_nodes(graph, wanted, [&](const std::string& name) { return places->pin_of(name); }));
  if (targets.share != nullptr) {
    LG_ASSIGN_OR_RETURN(wanted, run_passes(passes_for(*targets.share, entry), graph, wanted));
  }
  LG_ASSIGN_OR_RETURN(const Values roots, run_passes(passes_for(host, targets.accelerators, how,
                                                                sizes, mode, has_regions(wanted)),
                                                     graph, wanted));
  Plan plan;
  LG_ASSIGN_OR_RETURN(Part whole, function_of_leaves(graph, entry, roots, plan));
  whole.log = log;
  const Scheduler scheduler{targets.host, how.kernels, pool_, how.reuse_buffers};
  if (targets.keeps_copies && plan.updated.empty()) {
    whole.kept_copy = [&](const NodePtr& variable, const Layout& order) {
      const std::shared_ptr<KeptCopy> kept = kept_copies_.of(variable, order);
      if (kept->copy.status().ok()) plan.kept_copies.push_back(kept);
      return kept->copy;
    };
  }
  if (targets.accelerators == nullptr) {
    LG_ASSIGN_OR_RETURN(plan.executable, scheduler.compile(whole));
    return plan;
  }
  LG_RETURN_IF_ERROR(
      require_closed(topological_order(whole.function.results), whole.function.parameters));
  const Values checks = part_of(whole.function.results, wanted.size());
  whole.function.results.resize(wanted.size());
  const auto compile_for_host = [&](Part part) -> Compiled {
    LG_ASSIGN_OR_RETURN(part.function.results,
                        run_passes({expansion_for(host)}, graph, part.function.results));
    return scheduler.compile(part);
  };
  LG_ASSIGN_OR_RETURN(plan.executable, compile_offloaded(whole, checks, *targets.accelerators,
                                                         how.allow_fallback, compile_for_host));
  return plan;
}

}  // namespace lazygrad
