// Finds a short text that finishes an output, by stepping the machine itself.
//
// Whatever it finds is therefore valid. In most states it just takes the byte that lowers
// `Machine::cost`, and stops as soon as `Machine::bound` shows that the rest fits. It has to search
// only for values that must differ from earlier ones, or that must pass checks.
//
// A finder serves one mask, and starts from nothing but the ending that the output has carried
// there. So what it finds does not depend on drafts, rollbacks or other requests.
#pragma once

#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "endings/speller.h"
#include "machine/machine.h"

namespace matcher {

// What a search may still spend. A unit is some nanoseconds, and is counted from the states alone.
struct Fuel {
  int64_t left;

  [[nodiscard]] bool is_spent() const { return left <= 0; }
};

// What the searches for one mask may spend in all, which keeps a step to some milliseconds. A token
// that is still in doubt after that is banned, and counted as undecided.
constexpr int64_t kMaskFuel = 1'000'000;

// Whether the machine takes `ending` from one of `readings`. It spends fuel, but ignores its end.
bool takes_ending(Machine& machine, std::span<const Reading> readings, const Ending* ending,
                  Fuel& fuel);

class EndingFinder {
 public:
  // As a `room`: no bound fits in it, so the ending is written out whole.
  static constexpr Cost kWhole = -1;

  // It also knows what `earlier` knows, and leaves that finder as it is.
  explicit EndingFinder(const Speller& speller, const EndingFinder* earlier = nullptr)
      : speller_(speller), earlier_(earlier) {}

  // Other endings may then join this one, which must outlive the finder.
  void learn(const Ending* ending);

  // An ending that takes at most `room` tokens, or else a whole one. It lasts as long as the
  // finder. Null if there is none, or if the fuel ran out.
  const Ending* find(Machine& machine, const Reading& reading, Cost room, Fuel& fuel);

  // A copy in `arena` that outlives its finder. It shares the part that was kept before.
  const Ending* keep(const Ending* ending, Arena& arena) const;

 private:
  struct Path {
    std::vector<Symbol> symbols;
    // The state before each symbol.
    std::vector<Place> places;
    Reading end;
    Cost cost;
  };

  void note(const Ending* ending);
  [[nodiscard]] const Ending* recall(const Hash& key) const;
  const Ending* borrow(Machine& machine, const Reading& reading, const Place& place, Fuel& fuel);
  const Ending* rest_within(Machine& machine, const Reading& reading, const Place& place, Cost cost,
                            Cost room, Fuel& fuel);
  const Ending* spell(const Path& path, const Ending* rest);
  bool descend(Machine& machine, Path& path, const Place& place);
  bool search(Machine& machine, Path& path, Cost room, Fuel& fuel);
  void add_token_moves(const Program& program, const Reading& reading);
  template <class Visit>
  int64_t for_each_move(Machine& machine, const Reading& reading, Visit visit);

  const Speller& speller_;
  const EndingFinder* earlier_;
  Arena arena_;
  std::pmr::monotonic_buffer_resource memory_;
  // An ending for every state along the paths that were found, and the states that have none.
  std::pmr::unordered_map<Hash, const Ending*, HashHasher> known_{&memory_};
  std::pmr::unordered_set<Hash, HashHasher> dead_{&memory_};
  // The latest of those endings for each likeness.
  std::pmr::unordered_map<uint64_t, const Ending*> alike_{&memory_};
  // How many steps were taken without a search.
  size_t descended_ = 0;
  std::vector<Symbol> moves_;
  std::vector<Reading> readings_;
};

}  // namespace matcher
