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
  std::vector<Thread> threads;
  std::vector<Thread> unfolding;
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
  static constexpr size_t kMaxThreads = 256;

  // New frames go into `arena`. No token has more than `reach` bytes.
  Machine(const Program& program, uint32_t reach, Mode mode, Scratch& scratch, Arena& arena)
      : program_(program), reach_(reach), mode_(mode), scratch_(scratch), arena_(arena) {}

  [[nodiscard]] Arena& arena() const { return arena_; }
  [[nodiscard]] const Program& program() const { return program_; }

  // step.cpp
  [[nodiscard]] Thread start();
  // Right after the opening bracket of `container`, in a document that is nothing else.
  [[nodiscard]] std::vector<Thread> start_inside(const Document& document,
                                                 const Container& container);
  // Appends the threads that `symbol` leads to from `threads[first]` up to `threads[end]`.
  void step(std::vector<Thread>& threads, size_t first, size_t end, Symbol symbol);
  // Replaces `threads` by those after the text of a token, or after a control token if it has none.
  bool step_token(std::vector<Thread>& threads, Token token, std::string_view text);

  // Moves a thread over a symbol that its string, key or scalar holds, if it can hold it.
  bool extend(Thread& thread, Symbol symbol);

  // costs.cpp
  // The bytes that it takes to finish the output. It is an estimate if the frame has `Duties`.
  Cost cost(const Thread& thread);
  // An upper bound on those bytes. It cannot be relied on if the thread `needs_proof`.
  Cost bound(const Thread& thread);
  // The cost to which `Entry::rise` is added, to bound the cost after any allowed token.
  Cost base_of_rise(const Thread& thread) {
    return thread.text.parse != nullptr ? thread.text.parse->dearest() : bound(thread);
  }
  // Whether the thread could be a dead end, although no step has rejected it.
  static bool needs_proof(const Thread& thread);
  // Whether `cost` alone leads to an ending, because no repeat or check can get in the way.
  static bool is_routine(const Thread& thread);

  // keys.cpp
  void hash_frames(const Frame* frame);
  // A hash of all that the thread's mask depends on, except its frames.
  [[nodiscard]] Hash local_key(const Thread& thread) const;
  // The same hash, with the frames.
  Hash mask_key(const Thread& thread);
  // Equal for threads that have the same endings.
  Hash ending_key(const Thread& thread);

  // The depth of the outermost frame that was read. A cache learns from it what a mask depends on.
  uint32_t outermost_read = kNoLimit;
  // How many ways, candidates, words and checks have been looked at. Searches count it as fuel.
  int64_t work = 0;
  // A grammar's step raises `LimitError` if it takes `work` past this.
  int64_t work_limit = INT64_MAX;

 private:
  // step.cpp
  void step_one(std::vector<Thread>& threads, size_t index, Symbol symbol);
  void drop_twins(std::vector<Thread>& threads, size_t first);
  void enter_document(Thread& thread, const Document& document, const Value& root, TextState after);
  TextState text_after(TextState text, Symbol symbol);
  bool advance_text(Thread& thread, Symbol symbol);
  bool advance(Thread& thread, Symbol symbol);
  bool advance_between_values(Thread& thread, Symbol symbol);
  bool advance_string(Thread& thread, Symbol symbol);
  void step_bytes(std::vector<Thread>& threads, Token token, std::string_view text);

  // marks.cpp
  void step_marked(std::vector<Thread>& threads, Thread thread, Symbol symbol);
  void step_mark(std::vector<Thread>& threads, Thread thread, Symbol symbol);
  void unfold_and_step(std::vector<Thread>& threads, const Thread& thread, Symbol symbol);
  void unfold(std::vector<Thread>& threads, const Thread& start);
  void choose_a_value(std::vector<Thread>& waiting, const Thread& thread);
  void choose_a_part(std::vector<Thread>& waiting, const Thread& thread);

  // values.cpp
  void list_awaited(const Frame& frame);
  bool start_lexeme(Thread& thread, Phase phase, const Form& form, bool keeps_text,
                    bool may_repeat);
  bool start_text(Thread& thread, Phase phase, const Form& form);
  bool start_value(Thread& thread, Symbol symbol);
  bool end_lexeme(Thread& thread);
  bool end_value(Thread& thread, uint64_t identity);
  bool is_repeat(Thread& thread, uint64_t hash, bool may_repeat);
  uint64_t remember_text(Thread& thread);

  // containers.cpp
  bool settle_checks(const Frame& frame);
  Frame* with_ways(const Frame& model);
  bool open(Thread& thread, const Form& form);
  void push(Thread& thread, const Form& form);
  bool close(Thread& thread);
  bool start_item(Thread& thread);
  bool can_take_a_key(const Frame& frame);
  bool start_key(Thread& thread);
  bool end_key(Thread& thread);

  // costs.cpp
  Cost cost_past_marks(const Thread& thread);
  void price_lexeme(const Thread& thread);
  void price_key(const Thread& thread);
  Price price_next_key(const Way& way);
  void price_container(const Frame& frame, ValueCosts& values, bool is_after_a_part);
  Cost climb(const Frame* frame);

  void note_read(const Frame& frame) { outermost_read = std::min(outermost_read, frame.depth); }

  const Program& program_;
  uint32_t reach_;
  Mode mode_;
  Scratch& scratch_;
  Arena& arena_;
};

}  // namespace matcher
