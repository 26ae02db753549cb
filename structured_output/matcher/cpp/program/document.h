// The values that a JSON Schema allows, as flat data that never changes once it is sealed.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/form.h"
#include "program/multiples.h"

namespace matcher {

// A set of strings, keys, or scalars such as numbers: either a pattern or a list of words.
struct Lexeme {
  uint64_t id = fresh_id();
  // For keys, this is the form of their object.
  const Form* form = nullptr;

  std::shared_ptr<Automaton> pattern;
  uint32_t longest = kNoLimit;  // In characters.
  // Every escape may be used. Otherwise a character has just the spelling that JSON requires.
  bool any_spelling = false;
  std::optional<Multiples> multiples;

  std::vector<std::u32string> words;  // In order.
  // Each one's bytes, or more if `prefer_few_tokens` has raised that.
  std::vector<uint32_t> word_bytes;

  // The bytes of its shortest text, without its marks.
  Cost cost = kDead;
};

struct Container;

// What may stand in one place of a document.
struct Value {
  uint32_t index = 0;
  std::vector<const Lexeme*> strings;
  std::vector<const Lexeme*> scalars;
  std::vector<Container*> containers;
  Cost cost = kDead;
  // The cost of its most expensive alternative, for when the cheap ones are used up.
  Cost dearest = 0;
  // Each of its shortest texts takes at least this many tokens fewer than it has bytes.
  Cost saving = 0;
};

// What may follow a key.
struct Member {
  const Value* value = nullptr;
  // A value that counts for `Container::needs_a_breach`.
  const Value* breaching = nullptr;
  bool required = false;
  // Its place in the schema's order.
  uint32_t position = 0;
  // The bytes from its comma to its colon.
  Cost key_cost = 0;
  // If it is required: as `Value::saving`, from its comma to the end of its value.
  Cost saving = 0;
};

// Keys that the schema does not name.
struct Extra : Member {
  const Lexeme* keys = nullptr;
};

enum class Order : uint8_t {
  kFixed,         // Members come in the schema's order, and then extras.
  kRequiredOnly,  // Required members keep their order, and extras come after them.
  kAny,
};

// Arrays are small automata over their items.
struct ArrayState {
  struct Step {
    const Value* value;
    uint32_t next;
  };
  std::vector<Step> steps;
  bool can_close = false;
  // The bytes of the items that must still come, each with a comma.
  Cost cost = kDead;
};

// One shape of array or object.
struct Container {
  uint64_t id = fresh_id();
  const Value* owner = nullptr;
  const Form* form = nullptr;
  bool is_object = false;
  // Bounds on its items or keys.
  uint32_t least = 0;
  uint32_t most = kNoLimit;
  // The same text must also be each of these values. They are followed beside this one.
  std::vector<const Value*> checks;
  // Higher than the ranks of the containers in `checks`, so that those can be judged first.
  uint32_t rank = 0;
  // Its `Way` does not show whether it can still be finished, so a search must.
  bool needs_search = false;

  std::vector<ArrayState> states;
  bool items_differ = false;
  bool needs_a_repeat = false;

  // `members[i]` has the name `names.words[i]`. A member with no value is forbidden: it is listed
  // so that no extra can have its name.
  Lexeme names;
  std::vector<Member> members;
  std::vector<Extra> extras;
  Order order = Order::kAny;
  // At least one key must have its `Member::breaching` value. This enforces a negated object.
  bool needs_a_breach = false;

  // The bytes of its shortest instance, with its brackets.
  Cost cost = kDead;
  // `proven_cost` is the bytes of the instance that a search found at compile time, if one was
  // needed. `surcharge` is added to `Machine::cost` to get an upper bound: it allows for checks,
  // and for making keys or items differ.
  Cost proven_cost = 0;
  Cost surcharge = 0;
  // The members that have a possible value, and the required ones, in the schema's order.
  std::vector<uint32_t> possible;
  std::vector<uint32_t> required;
  // A bit for each possible member that is not required.
  std::vector<uint64_t> optional;
  Cost required_cost = 0;
  // The sum of the members' savings, and the most of that which any one key accounts for.
  Cost required_saving = 0;
  Cost key_saving = 0;
  // Enough for any one member that is added only to reach `least`.
  Cost filler_cost = kDead;
  bool has_extras = false;
  bool has_listed_extras = false;
  // The keys that can meet `needs_a_breach`, cheapest first: each one's cost, and its index in
  // `members`, or `kNoLimit` for an extra.
  std::vector<std::pair<Cost, uint32_t>> breaches;
};

inline Cost key_cost_of(const Container& object, Cost text) {
  return add(text, object.form->next.cost + object.form->key_end.cost);
}
inline Cost cost_of(const Value* value) { return value == nullptr ? kDead : value->cost; }
inline Cost cost_of(const Member& member) { return add(member.key_cost, cost_of(member.value)); }

class Document {
 public:
  // Value 0 is the root. `whitespace` is the longest run of it between two parts of JSON.
  Document(uint32_t values, uint32_t whitespace);

  Value& value(size_t index) { return values_.at(index); }
  // Adds a form of a style other than JSON. All parts of the document must then have such forms.
  const Form& add_form(Form form);
  const Lexeme& add_pattern(const Form& form, std::shared_ptr<Automaton> pattern, uint32_t longest,
                            bool any_spelling, std::optional<Multiples> multiples);
  Lexeme& add_words(const Form& form, std::vector<std::u32string> words);
  Container& add_container(const Form& form, Value& owner);
  static void set_members(Container& object,
                          std::vector<std::pair<std::u32string, Member>> members);

  // Works out what everything costs, and so what is impossible. It is called again after proofs.
  void seal();

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] uint32_t whitespace() const { return whitespace_; }
  [[nodiscard]] bool is_styled() const { return is_styled_; }
  // A superset of the first bytes of its marks or, in JSON, of its values.
  [[nodiscard]] const ByteSet& starts() const { return starts_; }
  [[nodiscard]] const Value& root() const { return values_[0]; }
  [[nodiscard]] size_t value_count() const { return values_.size(); }
  [[nodiscard]] std::deque<Container>& containers() { return containers_; }
  // Its patterns are not counted, since documents share them.
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  void check_forms() const;
  void rank_containers();
  void count_bytes();

  const uint64_t id_ = fresh_id();
  uint32_t whitespace_;
  bool is_styled_ = false;
  ByteSet starts_;
  std::vector<Value> values_;
  std::deque<Form> forms_;
  std::deque<Lexeme> lexemes_;
  std::deque<Container> containers_;
  size_t bytes_ = 0;
};

}  // namespace matcher
