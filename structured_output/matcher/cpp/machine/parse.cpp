#include "machine/parse.h"

namespace matcher {
namespace {

// Only an ambiguous grammar comes near this. It bounds the memory that a character takes.
constexpr size_t kMaxHeads = 1024;
// In units of `Machine::work`.
constexpr int64_t kParserStepWork = 8;
constexpr int64_t kCallerWork = 6;

bool comes_before(const Head& a, const Head& b) {
  const auto order = [](const Head& each) {
    return std::tie(each.set->id, each.origin->hash.low, each.origin->hash.high);
  };
  return order(a) < order(b);
}

Hash hash_of(std::span<const Head> heads) {
  Hash hash;
  for (const Head& each : heads) hash.add(each.set->id).add(each.origin->hash);
  return hash;
}

Hash key_of(const Parse& parse) {
  Hash key = hash_of(parse.heads).add(parse.is_complete ? 1 : 0, parse.is_cut ? 1 : 0);
  // A head that ran into the cut leaves nothing behind but its cost, so that is part of the key.
  return parse.is_cut ? key.add(static_cast<uint64_t>(parse.cost)) : key;
}

[[noreturn]] void give_up() {
  throw LimitError(
      "the output can be parsed in too many ways; make the grammar less ambiguous, and write "
      "long lists with * or +");
}

}  // namespace

const Parse* Parser::start(const Grammar& grammar, Arena& arena) {
  const Origin* root = arena.make(Origin{.costs = {arena.make(Cost{0}), 1}});
  const std::span<const Head> heads(arena.make(Head{&grammar.start(), root}), 1);
  const Cost cost = root->cost_after(grammar.start().returns);
  Parse parse{.heads = heads, .cost = cost, .is_complete = cost == 0};
  parse.hash = key_of(parse);
  return arena.make(parse);
}

void Parser::add(const ItemSet& set, const Origin* origin) {
  const Head head{&set, origin};
  const auto place = std::ranges::lower_bound(heads_, head, comes_before);
  if (place != heads_.end() && !comes_before(head, *place)) return;
  heads_.insert(place, head);
  pending_.push_back(head);
}

const Parse* Parser::after_token(const Parse& parse, Arena& arena) {
  if (!parse.any_of([](const Head& each) { return each.set->counts_tokens; })) return &parse;
  heads_.clear();
  pending_.clear();
  for (const auto& [set, origin] : parse.heads) {
    add(set->counts_tokens ? set->grammar->after_token(*set) : *set, origin);
  }
  Parse next = parse;
  next.heads = arena.copy<Head>(heads_);
  next.hash = key_of(next);
  return arena.make(next);
}

// Hands each rule that has ended back to its callers.
void Parser::return_from(const Head& head, Parse& next, int64_t& work) {
  const Origin& origin = *head.origin;
  for (const Return& each : head.set->returns) {
    if (each.cost > 0) continue;
    next.is_cut = next.is_cut || origin.is_cut;
    next.is_complete = next.is_complete || (origin.callers.empty() && !origin.is_cut);
    for (const Head& caller : origin.callers) {
      add(caller.set->after_call(each.call), caller.origin);
    }
    work += kCallerWork * std::ssize(origin.callers);
  }
  // Keeping many heads in order is work too.
  work += std::ssize(head.set->returns) + std::ssize(heads_) / 64;
}

const Origin* Parser::origin_of(std::span<const Head> callers, Arena& arena, int64_t& work) {
  const size_t count = callers[0].set->calls.size();
  const std::span costs(arena.reserve<Cost>(count), count);
  std::ranges::uninitialized_fill(costs, kDead);
  Origin origin{.callers = arena.copy(callers), .costs = costs, .hash = hash_of(callers)};
  for (const auto& [set, below] : callers) {
    for (uint32_t call = 0; call < count; ++call) {
      costs[call] = std::min(costs[call], below->cost_after(set->after_call(call).returns));
    }
    origin.dearest = std::max(origin.dearest, below->dearest);
    origin.reaches_wide = origin.reaches_wide || set->reaches_wide || below->reaches_wide;
    origin.is_incomplete = origin.is_incomplete || below->is_incomplete;
  }
  origin.dearest = std::max(origin.dearest, std::ranges::max(costs));
  work += std::ssize(callers) * std::ssize(costs);
  return arena.make(origin);
}

const Parse* Parser::step(const Parse& parse, Symbol symbol, Arena& arena, int64_t& work,
                          int64_t limit) {
  heads_.clear();
  pending_.clear();
  for (const auto& [set, origin] : parse.heads) {
    if (const ItemSet* next = set->after(symbol)) add(*next, origin);
  }
  work += kParserStepWork + std::ssize(parse.heads);
  if (heads_.empty()) return nullptr;
  Parse next;
  while (!pending_.empty()) {
    const Head head = pending_.back();
    pending_.pop_back();
    next.cost = std::min(next.cost, head.origin->cost_after(head.set->returns));
    return_from(head, next, work);
    if (work > limit) give_up();
  }

  // Callers with the same calls share one origin, and so one head of what they call.
  callers_.clear();
  for (const Head& each : heads_) {
    if (!each.set->calls.empty()) callers_.push_back(each);
  }
  std::erase_if(heads_, [](const Head& each) { return !each.set->last_symbol; });
  if (heads_.size() + callers_.size() > kMaxHeads) give_up();
  std::ranges::sort(callers_, [](const Head& a, const Head& b) {
    const uint64_t first = a.set->predicted().id;
    const uint64_t second = b.set->predicted().id;
    return first != second ? first < second : comes_before(a, b);
  });
  for (auto first = callers_.begin(); first != callers_.end();) {
    const ItemSet& predicted = first->set->predicted();
    const auto end = std::find_if(first, callers_.end(), [&](const Head& each) {
      return &each.set->predicted() != &predicted;
    });
    add(predicted, origin_of({first, end}, arena, work));
    first = end;
  }
  next.heads = arena.copy<Head>(heads_);
  next.is_cut = next.is_cut || next.lacks_the_stack_of_a_document();
  next.hash = key_of(next);
  return arena.make(next);
}

}  // namespace matcher
