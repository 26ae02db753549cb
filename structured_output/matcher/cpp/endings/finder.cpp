#include "endings/finder.h"

#include <queue>
#include <unordered_set>

#include "machine/moves.h"

namespace matcher {
namespace {

constexpr size_t kMaxKnownStates = 50'000;
constexpr size_t kMaxEndingBytes = size_t{1} << 21U;
// A byte that no token spells by itself is a last resort.
constexpr Cost kUnspellablePenalty = 8;
// The search adds one to a path's cost for every this many steps that bring the end no nearer.
constexpr uint32_t kPatience = 4;

// The fixed costs of a step and of a visit, in units of `Machine::work`.
constexpr int64_t kStepWork = 10;
constexpr int64_t kVisitWork = 60;
constexpr int64_t kMultiplesWork = 40;
constexpr int64_t kMaxRoutineWork = 50'000;

}  // namespace

void EndingFinder::tidy() {
  if (known_.size() + proven_.size() <= kMaxKnownStates) return;
  proven_ = {};
  known_ = {};
  arena_ = {};
}

// The control tokens that the program names, and one token of each set that may come next.
void EndingFinder::add_token_moves(const Program& program, const Reading& reading) {
  for (const Token token : program.controls) moves_.push_back(kControl + token);
  if (reading.phase != Phase::kText) return;
  reading.text.for_each_edge(kControl, kCall - 1, [&](const Edge& edge, Cost /*after*/) {
    Symbol symbol = std::max(edge.first, kControl);
    while (symbol <= edge.last && speller_.is_stop(symbol - kControl)) ++symbol;
    if (symbol <= edge.last && speller_.has_token(symbol - kControl)) moves_.push_back(symbol);
  });
}

// Calls `visit` with each move that is worth trying, where it leads, and what is then left to do.
template <class Visit>
void EndingFinder::for_each_move(Machine& machine, const Reading& reading, Visit visit) {
  list_moves(reading, speller_.ranks(), moves_);
  add_token_moves(machine.program(), reading);
  // Starting at a different character each time finds an unused value far sooner than counting up.
  if (reading.memory.digest != 0 && !moves_.empty() && !Machine::is_routine(reading)) {
    const uint64_t turn = mix(reading.memory.digest, hash_of(reading.lexer.text)) % moves_.size();
    std::ranges::rotate(moves_, moves_.begin() + static_cast<ptrdiff_t>(turn));
  }
  int64_t work = kStepWork + (reading.frame == nullptr ? 0 : std::ssize(reading.frame->ways));
  for (const Candidate& each : reading.lexer.candidates)
    work += each.lexeme->multiples ? kMultiplesWork : 3;
  Deadline::check(1 + moves_.size());
  readings_.assign(1, reading);
  for (const Symbol symbol : moves_) {
    readings_.resize(1);
    machine.step(readings_, 0, 1, symbol);
    machine.work += work;
    // Where a number may end its document, the reading in which it has comes last, and is the best.
    for (size_t index = readings_.size() - 1; index > 0; --index) {
      // Nothing can follow a stop token.
      if (symbol >= kControl && speller_.is_stop(symbol - kControl) &&
          !readings_[index].is_complete())
        continue;
      const Cost cost = machine.cost(readings_[index]);
      if (cost < kDead) visit(symbol, readings_[index], cost);
    }
  }
}

// A greedy best-first search, for a state other than `start` that meets the goal.
template <class Goal>
std::optional<EndingFinder::Path> EndingFinder::search(Machine& machine, const Reading& start,
                                                       Goal goal, Fuel& fuel) {
  struct Visit {
    Reading reading;
    size_t previous;
    Symbol symbol;
    Cost cost;
    Cost lowest_cost;
    uint32_t idle_steps;
    Hash key;
  };
  // Among equals, the children of the latest visit come first, in the order of their moves.
  using Rank = std::tuple<Cost, int64_t, size_t>;
  std::vector<Visit> visits{{start, 0, kNoSymbol, machine.cost(start), kDead, 0}};
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue;
  std::unordered_set<Hash, HashHasher> expanded;
  queue.emplace(0, 0, 0);
  while (!queue.empty()) {
    const size_t index = std::get<2>(queue.top());
    queue.pop();
    visits[index].key = machine.ending_key(visits[index].reading);
    const Visit visit = visits[index];
    if (index != 0 && goal(visit.reading, visit.key)) {
      Path path{.end = visit.reading};
      for (size_t at = index; at != 0; at = visits[at].previous) {
        path.symbols.push_back(visits[at].symbol);
        path.keys.push_back(visits[visits[at].previous].key);
      }
      std::ranges::reverse(path.symbols);
      std::ranges::reverse(path.keys);
      return path;
    }
    if (fuel.is_spent()) break;
    if (!expanded.insert(visit.key).second) continue;
    const int64_t work_before = machine.work;
    const auto age = -static_cast<int64_t>(expanded.size());
    for_each_move(machine, visit.reading, [&](Symbol symbol, const Reading& next, Cost cost) {
      const uint32_t idle_steps = cost < std::min(visit.cost, visit.lowest_cost)
                                      ? 0
                                      : visit.idle_steps + (cost < visit.cost ? 0 : 1);
      const Cost penalty = speller_.can_spell(symbol) ? 0 : kUnspellablePenalty;
      queue.emplace(cost + penalty + idle_steps / kPatience, age, visits.size());
      visits.push_back(
          {next, index, symbol, cost, std::min(visit.cost, visit.lowest_cost), idle_steps});
    });
    fuel.left -= kVisitWork + machine.work - work_before;
  }
  return std::nullopt;
}

std::optional<Cost> EndingFinder::prove(Machine& machine, const Reading& reading, Fuel& fuel) {
  if (const auto found = proven_.find(machine.ending_key(reading)); found != proven_.end())
    return found->second->enough;
  if (machine.cost(reading) >= kDead) return std::nullopt;
  const ArenaScope scope(machine.arena());
  const auto goal = [&](const Reading& end, const Hash& key) {
    return !Machine::needs_proof(end) || proven_.contains(key);
  };
  const auto path = search(machine, reading, goal, fuel);
  if (!path) return std::nullopt;
  const Proof* proof =
      Machine::needs_proof(path->end) ? proven_.at(machine.ending_key(path->end)) : nullptr;
  Cost enough = proof != nullptr ? proof->enough : machine.bound(path->end);
  Hash reached = machine.ending_key(path->end);
  for (size_t index = path->keys.size(); index-- > 0;) {
    proof = arena_.make(Proof{path->symbols[index], reached, proof, ++enough});
    reached = path->keys[index];
    proven_.emplace(path->keys[index], proof);
  }
  return enough;
}

// Follows the path that `prove` found from a state with this key. A new search might not find one.
std::optional<EndingFinder::Path> EndingFinder::replay(Machine& machine, const Reading& start,
                                                       const Hash& key, Fuel& fuel) {
  const auto found = proven_.find(key);
  if (found == proven_.end() || fuel.is_spent()) return std::nullopt;
  Path path{.end = start};
  for (const Proof* proof = found->second; proof != nullptr; proof = proof->next) {
    const Hash own = machine.ending_key(path.end);
    if (known_.contains(own)) break;
    fuel.left -= kVisitWork;
    readings_.assign(1, path.end);
    machine.step(readings_, 0, 1, proof->symbol);
    if (readings_.size() == 1) return std::nullopt;
    path.symbols.push_back(proof->symbol);
    path.keys.push_back(own);
    const auto is_reached = [&](const Reading& each) {
      return machine.ending_key(each) == proof->reached;
    };
    path.end = *std::find_if(readings_.begin() + 1, readings_.end() - 1, is_reached);
  }
  return path;
}

const Ending* EndingFinder::find(Machine& machine, const Reading& reading, Fuel& fuel) {
  const ArenaScope scope(machine.arena());
  std::vector<Symbol> symbols;
  std::vector<Hash> keys;
  int64_t routine_work = 0;
  const Ending* ending = Ending::empty();
  for (Reading current = reading; !current.is_complete();) {
    if (symbols.size() > kMaxEndingBytes) return nullptr;
    const Hash key = machine.ending_key(current);
    if (const auto found = known_.find(key); found != known_.end()) {
      ending = found->second;
      break;
    }
    // Steps that need no search use up fuel too, but go on when it runs out, since later endings
    // will reuse them.
    if (symbols.empty() && fuel.is_spent()) return nullptr;
    if (Machine::is_routine(current)) {
      const int64_t work_before = machine.work;
      const Cost here = machine.cost(current);
      Cost lowest = kDead;
      std::pair<Symbol, Reading> best;
      for_each_move(machine, current, [&](Symbol symbol, const Reading& next, Cost cost) {
        const Cost penalty = speller_.can_spell(symbol) ? 0 : kUnspellablePenalty;
        if (cost + penalty >= lowest) return;
        lowest = cost + penalty;
        best = {symbol, next};
      });
      routine_work += kVisitWork + machine.work - work_before;
      if (lowest < here) {
        symbols.push_back(best.first);
        keys.push_back(key);
        current = best.second;
        continue;
      }
    }
    const auto goal = [&](const Reading& end, const Hash& own) {
      return Machine::is_routine(end) || known_.contains(own);
    };
    auto path = replay(machine, current, key, fuel);
    if (!path) path = search(machine, current, goal, fuel);
    if (!path) return nullptr;
    symbols.insert(symbols.end(), path->symbols.begin(), path->symbols.end());
    keys.insert(keys.end(), path->keys.begin(), path->keys.end());
    current = path->end;
  }
  fuel.left -= std::min(routine_work, kMaxRoutineWork);
  for (size_t index = symbols.size(); index-- > 0;) {
    ending = arena_.make(speller_.prepend(symbols[index], ending));
    known_.emplace(keys[index], ending);
  }
  return ending;
}

}  // namespace matcher
