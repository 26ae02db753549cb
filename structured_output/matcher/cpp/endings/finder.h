// Finds a short text that finishes an output, by stepping the machine itself.
//
// Whatever it finds is therefore valid. In most states it just takes the byte that lowers
// `Machine::cost`. It has to search only for values that must differ from earlier ones, or that
// must pass checks.
#pragma once

#include <optional>
#include <unordered_map>

#include "endings/speller.h"
#include "machine/machine.h"

namespace matcher {

// What a search may still spend. A unit is one of `Machine::work`, which is some nanoseconds.
struct Fuel {
  int64_t left;

  [[nodiscard]] bool is_spent() const { return left <= 0; }
};

class EndingFinder {
 public:
  EndingFinder(const Vocabulary& vocabulary, std::span<const Token> stops,
               const BadWords* bad_words)
      : speller_(vocabulary, stops, bad_words) {}

  // An ending for `reading`, valid until the next `tidy`. Null if there is none, or if the fuel ran
  // out.
  const Ending* find(Machine& machine, const Reading& reading, Fuel& fuel);

  // What `find` has found for a state with the same key, if anything.
  [[nodiscard]] const Ending* recall(Machine& machine, const Reading& reading) const {
    const auto found = known_.find(machine.ending_key(reading));
    return found == known_.end() ? nullptr : found->second;
  }

  // Shows that `reading` is no dead end, by searching only as far as a state that needs no proof.
  // Returns an upper bound on the bytes that finish the output, or nothing if the search fails.
  std::optional<Cost> prove(Machine& machine, const Reading& reading, Fuel& fuel);

  [[nodiscard]] const Speller& speller() const { return speller_; }

  // Forgets the endings that it knows, if they have grown large.
  void tidy();

 private:
  struct Path {
    std::vector<Symbol> symbols;
    // The key of the state before each symbol.
    std::vector<Hash> keys;
    Reading end;
  };

  // The symbols that lead from a state to one that needs no proof, as a list.
  struct Proof {
    Symbol symbol;
    // The key of the state after `symbol`, to pick the right reading if the step gives several.
    Hash reached;
    const Proof* next;
    Cost enough;
  };

  std::optional<Path> replay(Machine& machine, const Reading& start, const Hash& key, Fuel& fuel);
  template <class Goal>
  std::optional<Path> search(Machine& machine, const Reading& start, Goal goal, Fuel& fuel);
  void add_token_moves(const Program& program, const Reading& reading);
  template <class Visit>
  void for_each_move(Machine& machine, const Reading& reading, Visit visit);

  Speller speller_;
  Arena arena_;
  // The results of `find` and `prove`, for every state along the paths that they found.
  std::unordered_map<Hash, const Ending*, HashHasher> known_;
  std::unordered_map<Hash, const Proof*, HashHasher> proven_;
  std::vector<Symbol> moves_;
  std::vector<Reading> readings_;
};

}  // namespace matcher
