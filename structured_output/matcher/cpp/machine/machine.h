// The transition function, and what can be told of a state without looking at any token.
#pragma once

#include <vector>

#include "machine/ways.h"
#include "program/program.h"

namespace matcher {

// A map from a document's values to prices. It is cleared in constant time, by starting a new
// round.
class ValueCosts {
 public:
  void clear(const Document& document) {
    if (slots_.size() < document.value_count()) slots_.resize(document.value_count());
    ++round_;
  }
  // Keeps the lower price. Returns whether it is the value's first.
  bool offer(uint32_t value, Cost total, Cost current = 0) {
    Slot& slot = slots_[value];
    const bool is_first = slot.round != round_;
    if (is_first || total < slot.price.total) slot = {round_, {total, current}};
    return is_first;
  }
  [[nodiscard]] Price price(const Value& value) const {
    const Slot& slot = slots_[value.index];
    return slot.round == round_ ? slot.price : Price{};
  }
  [[nodiscard]] Cost get(const Value& value) const { return price(value).total; }

 private:
  struct Slot {
    uint64_t round = 0;
    Price price;
  };
  std::vector<Slot> slots_;
  uint64_t round_ = 0;
};

// The working memory of one system thread.
struct Scratch {
  Arena arena;
  std::vector<Way> ways;
  std::vector<Candidate> candidates;
  std::vector<const Value*> values;
  std::vector<const Frame*> frames;
  std::vector<Price> way_costs;
  std::vector<Reading> readings;
  std::vector<Reading> unfolding;
  std::vector<std::pair<const Form*, Phase>> forms;
  ValueCosts inner;
  ValueCosts outer;
  Parser parser;

  static Scratch& of_this_thread();
};

class Machine {
 public:
  enum class Mode : uint8_t {
    // For accepting tokens: the states are kept, with all that must not repeat.
    kCommit,
    // For searches: the states are thrown away, so long texts are left out of their memory.
    kTrial,
    // For cached masks, which must hold for every request: the memory is ignored, and no value
    // counts as a repeat.
    kShared,
  };

  // Past this many readings of one text, the newest are dropped. That only narrows the masks.
  static constexpr size_t kMaxReadings = 256;

  // New frames go into `arena`. No token has more than `reach` bytes.
  Machine(const Program& program, uint32_t reach, Mode mode, Scratch& scratch, Arena& arena)
      : program_(program), reach_(reach), mode_(mode), scratch_(scratch), arena_(arena) {}

  [[nodiscard]] Arena& arena() const { return arena_; }
  [[nodiscard]] const Program& program() const { return program_; }

  // step.cpp
  [[nodiscard]] Reading start();
  // Right after the opening bracket of `container`, in a document that is nothing else.
  [[nodiscard]] std::vector<Reading> start_inside(const Document& document,
                                                  const Container& container);
  // Appends the readings that `symbol` leads to from `readings[first]` up to `readings[end]`.
  void step(std::vector<Reading>& readings, size_t first, size_t end, Symbol symbol);
  // Replaces `readings` by those after the text of a token, or after a control token if it has
  // none.
  bool step_token(std::vector<Reading>& readings, Token token, std::string_view text);
  // The same for one byte or control token.
  bool step_symbol(std::vector<Reading>& readings, Symbol symbol);
  // Appends a reading at the start of each document that may follow a reading of text.
  void enter_documents(const Reading& reading, std::vector<Reading>& entered);

  // Moves a reading over a symbol that its string, key or scalar holds, if it can hold it.
  bool extend(Reading& reading, Symbol symbol);

  // costs.cpp
  // The bytes that it takes to finish the output. It is an estimate if the frame has `Duties`.
  Cost cost(const Reading& reading);
  // An upper bound on the tokens that it takes. It cannot be relied on if the reading
  // `needs_proof`.
  Cost bound(const Reading& reading) { return bound(reading, cost(reading)); }
  [[nodiscard]] Cost bound(const Reading& reading, Cost cost) const;
  // The cost to which `Entry::rise` is added, to bound the cost after any allowed token.
  Cost base_of_rise(const Reading& reading) {
    return reading.text.parse != nullptr ? reading.text.parse->dearest() : bound(reading);
  }
  // Whether the reading could be a dead end, although no step has rejected it.
  static bool needs_proof(const Reading& reading);
  // The same for one request's reading, of which more is known: where the item of a unique array
  // is one of a list, `cost` tells whether an unused one is left.
  [[nodiscard]] bool is_in_doubt(const Reading& reading) const {
    return needs_proof(reading) && !counts_unused_words(reading);
  }
  // Whether `cost` alone leads to an ending, because no repeat or check can get in the way.
  static bool is_routine(const Reading& reading);

  // keys.cpp
  void hash_frames(const Frame* frame);
  // A hash of all that the reading's mask depends on, except its frames.
  [[nodiscard]] Hash local_key(const Reading& reading) const;
  // The same hash, with the frames.
  Hash mask_key(const Reading& reading);
  // Equal for readings that have the same endings.
  Hash ending_key(const Reading& reading);
  // Equal for readings between two values that differ only in what has been written, where that
  // bears on the values that must still be made up. Otherwise 0.
  uint64_t likeness(const Reading& reading);

  // The depth of the outermost frame that was read. A cache learns from it what a mask depends on.
  uint32_t outermost_read = kNoLimit;
  // Whether `bound` may count on any token. Otherwise it takes a token for each byte.
  bool counts_savings = false;
  // How many of a grammar's items have been looked at.
  int64_t work = 0;
  // A grammar's step raises `LimitError` if it takes `work` past this.
  int64_t work_limit = INT64_MAX;
  // Some step had more than `kMaxReadings`.
  bool has_dropped_readings = false;

 private:
  // step.cpp
  void step_one(std::vector<Reading>& readings, size_t index, Symbol symbol);
  void drop_twins(std::vector<Reading>& readings, size_t first);
  void enter_document(Reading& reading, const Document& document, const Value& root,
                      TextState after);
  Reading entering(Reading reading, Symbol call);
  TextState text_after(TextState text, Symbol symbol);
  bool advance_text(Reading& reading, Symbol symbol);
  bool advance(Reading& reading, Symbol symbol);
  bool advance_between_values(Reading& reading, Symbol symbol);
  bool advance_string(Reading& reading, Symbol symbol);
  void step_bytes(std::vector<Reading>& readings, Token token, std::string_view text);

  // marks.cpp
  void step_styled(std::vector<Reading>& readings, Reading reading, Symbol symbol);
  void step_mark(std::vector<Reading>& readings, Reading reading, Symbol symbol);
  void unfold_and_step(std::vector<Reading>& readings, const Reading& reading, Symbol symbol);
  void unfold(std::vector<Reading>& readings, const Reading& start);
  void choose_a_value(std::vector<Reading>& waiting, const Reading& reading);
  void choose_a_part(std::vector<Reading>& waiting, const Reading& reading);

  // values.cpp
  void list_awaited(const Frame& frame);
  bool start_lexeme(Reading& reading, Phase phase, const Form& form, bool keeps_text,
                    bool may_repeat);
  bool start_text(Reading& reading, Phase phase, const Form& form);
  bool start_value(Reading& reading, Symbol symbol);
  bool end_lexeme(Reading& reading);
  bool end_value(Reading& reading, uint64_t identity);
  bool is_repeat(Reading& reading, uint64_t hash, bool may_repeat);
  uint64_t remember_text(Reading& reading);
  static bool is_an_earlier_item(const Reading& reading, std::u32string_view word);

  // containers.cpp
  bool settle_checks(const Frame& frame);
  Frame* with_ways(const Frame& model);
  bool open(Reading& reading, const Form& form);
  void push(Reading& reading, const Form& form);
  bool close(Reading& reading);
  bool start_item(Reading& reading);
  bool can_take_a_key(const Frame& frame);
  bool start_key(Reading& reading);
  bool end_key(Reading& reading);

  // costs.cpp
  Cost cost_past_marks(const Reading& reading);
  [[nodiscard]] bool counts_unused_words(const Reading& reading) const;
  void price_lexeme(const Reading& reading);
  void price_key(const Reading& reading);
  Price price_next_key(const Way& way);
  void price_container(const Frame& frame, ValueCosts& values, bool is_after_a_part);
  Cost climb(const Frame* frame, bool is_novel);

  void note_read(const Frame& frame) { outermost_read = std::min(outermost_read, frame.depth); }

  const Program& program_;
  uint32_t reach_;
  Mode mode_;
  Scratch& scratch_;
  Arena& arena_;
};

}  // namespace matcher
