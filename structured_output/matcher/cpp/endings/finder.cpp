#include "endings/finder.h"

#include <queue>

#include "machine/moves.h"

namespace matcher {
namespace {

constexpr size_t kMaxEndingBytes = size_t{1} << 21U;
// Other endings join a carried one near its start.
constexpr size_t kMaxLearnt = 2048;
// Steps that need no search take no fuel. Past so many, no further ending is begun.
constexpr size_t kMaxDescended = 200'000;
// A byte that no token spells by itself is a last resort. So is a text that `is_astray`.
constexpr Cost kUnspellablePenalty = 8;
constexpr Cost kStrayPenalty = 256;
// The search adds one to a path's cost for every this many steps that bring the end no nearer.
constexpr uint32_t kPatience = 4;

// In units of fuel.
constexpr int64_t kStepWork = 10;
constexpr int64_t kVisitWork = 60;
constexpr int64_t kMultiplesWork = 40;

int64_t work_of(const Reading& reading) {
  int64_t work = kStepWork + (reading.frame == nullptr ? 0 : reading.frame->load);
  for (const Candidate& each : reading.lexer.candidates)
    work += each.lexeme->multiples ? kMultiplesWork : 3 + (each.end - each.first) / 4;
  return work;
}

bool has_multiples(const Reading& reading) {
  return std::ranges::any_of(reading.lexer.candidates, [](const Candidate& each) {
    return each.lexeme->multiples.has_value();
  });
}

Place place_of(Machine& machine, const Reading& reading) {
  return {machine.ending_key(reading), machine.likeness(reading)};
}

// Where an item must be repeated: whether the text so far is spelled unlike any earlier one. There
// is no end of such texts, and they are seldom of use.
bool is_astray(const Reading& reading) {
  return reading.frame != nullptr && reading.frame->duties.must_repeat && !rivals_of(reading);
}

}  // namespace

bool takes_ending(Machine& machine, std::span<const Reading> readings, const Ending* ending,
                  Fuel& fuel) {
  const ArenaScope scope(machine.arena());
  std::vector<Reading> current(readings.begin(), readings.end());
  for (; ending->next != nullptr; ending = ending->next) {
    fuel.left -= kStepWork;
    if (!machine.step_symbol(current, ending->symbol)) return false;
  }
  return std::ranges::any_of(current, [&](const Reading& end) {
    return ending->is_whole ? end.is_complete() : !machine.is_in_doubt(end);
  });
}

void EndingFinder::learn(const Ending* ending) {
  for (size_t count = 0; ending != nullptr && ending->next != nullptr && count < kMaxLearnt;
       ++count, ending = ending->next) {
    note(ending);
  }
}

void EndingFinder::note(const Ending* ending) {
  known_[ending->place.key] = ending;
  if (ending->place.likeness != 0) alike_[ending->place.likeness] = ending;
}

// The ending of a state that is alike, if none of the values that it makes up has been used here.
// Trying it takes far less than a search would.
const Ending* EndingFinder::borrow(Machine& machine, const Reading& reading, const Place& place,
                                   Fuel& fuel) {
  if (place.likeness == 0 || fuel.is_spent()) return nullptr;
  for (const EndingFinder* finder = this; finder != nullptr; finder = finder->earlier_) {
    const auto found = finder->alike_.find(place.likeness);
    if (found != finder->alike_.end() && takes_ending(machine, {&reading, 1}, found->second, fuel))
      return known_[place.key] = found->second;
  }
  return nullptr;
}

const Ending* EndingFinder::recall(const Hash& key) const {
  for (const EndingFinder* finder = this; finder != nullptr; finder = finder->earlier_) {
    if (const auto found = finder->known_.find(key); found != finder->known_.end())
      return found->second;
  }
  return nullptr;
}

const Ending* EndingFinder::keep(const Ending* ending, Arena& arena) const {
  std::vector<const Ending*> parts;
  for (; !ending->is_kept && ending->next != nullptr; ending = ending->next)
    parts.push_back(ending);
  const auto kept = [&](Ending copy, const Place& place) {
    copy.is_kept = true;
    copy.place = place;
    copy.hash =
        mix(mix(copy.next == nullptr ? copy.tokens : copy.next->hash, copy.symbol), place.key.low);
    return arena.make(copy);
  };
  if (!ending->is_kept) ending = kept(*ending, ending->place);
  for (size_t index = parts.size(); index-- > 0;)
    ending = kept(speller_.prepend(parts[index]->symbol, ending), parts[index]->place);
  return ending;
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

// Calls `visit` with each move that is worth trying, where it leads, and what is then left to do,
// until that returns false. Returns the fuel that this took.
template <class Visit>
int64_t EndingFinder::for_each_move(Machine& machine, const Reading& reading, Visit visit) {
  list_moves(reading, speller_.ranks(), moves_);
  add_token_moves(machine.program(), reading);
  // Starting at a different character each time finds an unused value far sooner than counting up.
  if (reading.memory.digest != 0 && !moves_.empty() && !Machine::is_routine(reading)) {
    const uint64_t turn = mix(reading.memory.digest, hash_of(reading.lexer.text)) % moves_.size();
    std::ranges::rotate(moves_, moves_.begin() + static_cast<ptrdiff_t>(turn));
  }
  Deadline::check(1 + moves_.size());
  int64_t work = kVisitWork + work_of(reading) + kStepWork * std::ssize(moves_);
  readings_.assign(1, reading);
  for (const Symbol symbol : moves_) {
    readings_.resize(1);
    machine.step(readings_, 0, 1, symbol);
    // Where a number may end its document, the reading in which it has comes last, and is the best.
    for (size_t index = readings_.size() - 1; index > 0; --index) {
      const Reading& next = readings_[index];
      // Nothing can follow a stop token.
      if (symbol >= kControl && speller_.is_stop(symbol - kControl) && !next.is_complete())
        continue;
      work += work_of(next);
      const Cost cost = machine.cost(next);
      if (cost < kDead && !visit(symbol, next, cost)) return work;
    }
  }
  return work;
}

// Extends the path by the move that lowers its cost the most, if any does.
bool EndingFinder::descend(Machine& machine, Path& path, const Place& place) {
  Cost lowest = path.cost;
  Cost best_cost = kDead;
  std::pair<Symbol, Reading> best;
  // Under `multipleOf` a cost is an estimate. Elsewhere one byte cannot lower it by more than one.
  const bool is_exact = !has_multiples(path.end);
  for_each_move(machine, path.end, [&](Symbol symbol, const Reading& next, Cost cost) {
    const Cost penalty = speller_.can_spell(symbol) ? 0 : kUnspellablePenalty;
    if (cost + penalty >= lowest) return true;
    lowest = cost + penalty;
    best_cost = cost;
    best = {symbol, next};
    return !is_exact;
  });
  if (best_cost == kDead) return false;
  ++descended_;
  path.symbols.push_back(best.first);
  path.places.push_back(place);
  path.end = best.second;
  path.cost = best_cost;
  return true;
}

// Extends the path by a greedy best-first search, up to a state that needs no more of one.
bool EndingFinder::search(Machine& machine, Path& path, Cost room, Fuel& fuel) {
  struct Visit {
    Reading reading;
    size_t previous;
    Symbol symbol;
    Cost cost;
    Cost lowest_cost;
    uint32_t idle_steps;
    Place place;
  };
  // Among equals, the children of the latest visit come first, in the order of their moves.
  using Rank = std::tuple<Cost, int64_t, size_t>;
  std::vector<Visit> visits{{path.end, 0, kNoSymbol, path.cost, kDead, 0}};
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue;
  std::unordered_set<Hash, HashHasher> expanded;
  queue.emplace(0, 0, 0);
  while (!queue.empty()) {
    const size_t index = std::get<2>(queue.top());
    queue.pop();
    visits[index].place = place_of(machine, visits[index].reading);
    const Visit visit = visits[index];
    if (index != 0 && (Machine::is_routine(visit.reading) ||
                       rest_within(machine, visit.reading, visit.place, visit.cost, room, fuel))) {
      const auto known = std::ssize(path.symbols);
      for (size_t at = index; at != 0; at = visits[at].previous) {
        path.symbols.push_back(visits[at].symbol);
        path.places.push_back(visits[visits[at].previous].place);
      }
      std::reverse(path.symbols.begin() + known, path.symbols.end());
      std::reverse(path.places.begin() + known, path.places.end());
      path.end = visit.reading;
      path.cost = visit.cost;
      return true;
    }
    if (dead_.contains(visit.place.key) || !expanded.insert(visit.place.key).second) continue;
    if (fuel.is_spent()) return false;
    const auto age = -static_cast<int64_t>(expanded.size());
    const Cost lowest_cost = std::min(visit.cost, visit.lowest_cost);
    // Under `multipleOf` each digit leads to another state, so the search has no patience there.
    const uint32_t idle = has_multiples(visit.reading) ? kPatience : 1;
    const bool is_free_to_stray = !visit.reading.lexer.spelling.is_partial();
    const int64_t work =
        for_each_move(machine, visit.reading, [&](Symbol symbol, const Reading& next, Cost cost) {
          const uint32_t idle_steps =
              cost < lowest_cost ? 0 : visit.idle_steps + (cost < visit.cost ? 0 : idle);
          const Cost penalty = (speller_.can_spell(symbol) ? 0 : kUnspellablePenalty) +
                               (is_free_to_stray && is_astray(next) ? kStrayPenalty : 0);
          queue.emplace(cost + penalty + idle_steps / kPatience, age, visits.size());
          visits.push_back({next, index, symbol, cost, lowest_cost, idle_steps});
          return true;
        });
    fuel.left -= work;
  }
  dead_.insert(expanded.begin(), expanded.end());
  fuel.left = std::max<int64_t>(fuel.left, 1);  // It is known that there is none.
  return false;
}

// An ending that takes no further step to find, if there is one that is whole or that fits.
const Ending* EndingFinder::rest_within(Machine& machine, const Reading& reading,
                                        const Place& place, Cost cost, Cost room, Fuel& fuel) {
  const auto if_enough = [&](const Ending* ending) {
    return ending != nullptr && (ending->is_whole || ending->tokens <= room) ? ending : nullptr;
  };
  const Ending* known = recall(place.key);
  if (if_enough(known) != nullptr) return known;
  const Cost bound = add(machine.bound(reading, cost), speller_.margin());
  if (bound > room || machine.is_in_doubt(reading))
    return known != nullptr ? nullptr : if_enough(borrow(machine, reading, place, fuel));
  const auto tokens = static_cast<uint32_t>(std::min<Cost>(bound, Ending::kUnspellable));
  return arena_.make(Ending{.tokens = tokens, .is_whole = false, .place = place});
}

const Ending* EndingFinder::spell(const Path& path, const Ending* rest) {
  for (size_t index = path.symbols.size(); index-- > 0;) {
    Ending* ending = arena_.make(speller_.prepend(path.symbols[index], rest));
    ending->place = path.places[index];
    rest = ending;
  }
  return rest;
}

const Ending* EndingFinder::find(Machine& machine, const Reading& reading, Cost room, Fuel& fuel) {
  const ArenaScope scope(machine.arena());
  const bool may_descend = descended_ < kMaxDescended;
  Path path{.end = reading, .cost = machine.cost(reading)};
  // What is left of the room after the path, as far as that has been spelled.
  Cost left = room;
  size_t next_spelling = 0;
  while (path.cost < kDead && path.symbols.size() <= kMaxEndingBytes) {
    const Place place = place_of(machine, path.end);
    const bool may_count = path.symbols.size() >= next_spelling;
    const Ending* rest = path.end.is_complete() ? Ending::empty()
                                                : rest_within(machine, path.end, place, path.cost,
                                                              may_count ? left : kWhole, fuel);
    if (rest != nullptr) {
      const Ending* ending = spell(path, rest);
      if (ending->is_whole || ending->tokens <= room) {
        for (const Ending* part = ending; part != rest; part = part->next) note(part);
        return ending;
      }
      left = room - (ending->tokens - rest->tokens);
      next_spelling = path.symbols.size() + path.symbols.size() / 4;
    }
    const bool is_routine = Machine::is_routine(path.end);
    if (is_routine && !may_descend) fuel.left = 0;
    if (is_routine && may_descend && descend(machine, path, place)) continue;
    if (!search(machine, path, left, fuel)) break;
  }
  return nullptr;
}

}  // namespace matcher
