// Making expressions. They are simplified to a canonical form, which keeps the number of states
// low.
#include <array>

#include "program/automaton.h"

namespace matcher {
namespace {

using ExpressionKind = Expression::Kind;

constexpr size_t kMaxAutomatonBytes = size_t{512} << 20U;
constexpr size_t kInternedEntryBytes = 56;
// Past these sizes, rewriting would cost more than it saves.
constexpr size_t kMaxRewrittenParts = 16;
constexpr size_t kMaxCompared = 64;

// For two expressions that differ only in their repeat counts: whether `wide` holds every text of
// `narrow`, as `a{0,5}` does those of `a{1,3}`.
bool subsumes(const Expression* wide, const Expression* narrow) {
  const auto holds = [](const Expression* a, const Expression* b) {
    return a == b || (a->kind == ExpressionKind::kRepeat && b->kind == ExpressionKind::kRepeat &&
                      a->parts[0] == b->parts[0] && a->low <= b->low && a->high >= b->high);
  };
  while (wide != narrow && wide->kind == ExpressionKind::kConcat &&
         narrow->kind == ExpressionKind::kConcat) {
    if (!holds(wide->parts[0], narrow->parts[0])) return false;
    wide = wide->parts[1];
    narrow = narrow->parts[1];
  }
  return holds(wide, narrow);
}

// Nested counts, as in `(.{0,100}\n?){1,100}`, can split one text in thousands of ways. Only the
// ways that leave the most room matter.
void drop_subsumed(std::vector<const Expression*>& items) {
  std::unordered_map<uint64_t, std::vector<const Expression*>> by_skeleton;
  for (const Expression* item : items) {
    auto& kept = by_skeleton[item->skeleton];
    if (item->is_counted && kept.size() < kMaxCompared) {
      if (std::ranges::any_of(kept, [&](auto* other) { return subsumes(other, item); })) continue;
      std::erase_if(kept, [&](auto* other) { return subsumes(item, other); });
    }
    kept.push_back(item);
  }
  items.clear();
  for (const auto& [skeleton, kept] : by_skeleton) {
    items.insert(items.end(), kept.begin(), kept.end());
  }
  std::ranges::sort(items, {}, &Expression::id);
}

std::vector<const Expression*> flattened(std::span<const Expression* const> items,
                                         ExpressionKind kind, const Expression* neutral) {
  std::vector<const Expression*> flat;
  flat.reserve(items.size());
  for (const Expression* item : items) {
    if (item->kind == kind) {
      flat.insert(flat.end(), item->parts.begin(), item->parts.end());
    } else if (item != neutral) {
      flat.push_back(item);
    }
  }
  Deadline::check(flat.size());
  std::ranges::sort(flat, {}, &Expression::id);
  flat.erase(std::ranges::unique(flat).begin(), flat.end());
  return flat;
}

// Fills in what can be read off an expression's parts.
void describe(Expression& node) {
  const Expression& first = *node.parts[0];
  node.nullable = first.nullable;
  node.shortest = first.shortest;
  node.longest = first.longest;
  node.farthest = first.farthest;
  for (const Expression* part : node.parts.subspan(1)) {
    if (node.kind == ExpressionKind::kConcat) {
      node.nullable = node.nullable && part->nullable;
      node.shortest = Length::capped(uint64_t{node.shortest} + part->shortest);
      node.longest = Length::capped(uint64_t{node.longest} + part->longest);
      node.farthest = Length::capped(uint64_t{node.farthest} + part->farthest);
    } else if (node.kind == ExpressionKind::kAlt) {
      node.nullable = node.nullable || part->nullable;
      node.shortest = std::min(node.shortest, part->shortest);
      node.longest = std::max(node.longest, part->longest);
      node.farthest = std::max(node.farthest, part->farthest);
    } else {
      node.nullable = node.nullable && part->nullable;
      node.shortest = std::max(node.shortest, part->shortest);
      node.longest = node.farthest = std::min(node.longest, part->longest);
    }
  }
  if (node.kind == ExpressionKind::kNot) {
    node.nullable = !first.nullable;
    node.shortest = first.nullable ? 1 : 0;
    node.longest = node.farthest = Length::kLongest;
  } else if (node.kind == ExpressionKind::kRepeat) {
    node.nullable = node.low == 0;
    node.shortest = Length::capped(uint64_t{first.shortest} * node.low);
    node.longest = Length::capped(uint64_t{first.longest} * node.high);
    node.farthest = Length::capped(uint64_t{first.farthest} * std::max(node.low, 1U));
    node.is_counted = node.is_counted || node.low > 1 || node.high != kNoLimit;
  }
}

}  // namespace

Automaton::Automaton(bool escaped, std::shared_ptr<const Alphabet> alphabet)
    : escaped_(escaped), alphabet_(std::move(alphabet)) {
  Expression& nothing = create(Kind::kNothing, Hash().add(0));
  nothing.known_distance = Length::dead();
  nothing_ = &nothing;
  Expression& empty = create(Kind::kEmpty, Hash().add(1));
  empty.nullable = true;
  empty.known_distance = Length{};
  empty_ = &empty;
  any_text_ = repeat(set(std::array<Symbol, 4>{0, 0xD800, 0xE000, kControl}), 0, kNoLimit);
}

bool Automaton::is_lacking(Symbol first, Symbol last) {
  if (!alphabet_->lacks(first, last)) return false;
  lacking_.store(first, std::memory_order_relaxed);
  return true;
}

void Automaton::account() {
  size_t bytes = arena_.bytes() + interned_.size() * kInternedEntryBytes;
  for (const Source& source : sources_) bytes += source.bytes();
  bytes_.store(bytes, std::memory_order_relaxed);
  if (bytes > kMaxAutomatonBytes) throw LimitError("a pattern needs too many states");
}

Expression& Automaton::create(Kind kind, const Hash& key) {
  account();
  Expression& node = *std::construct_at(arena_.reserve<Expression>(1));
  node.automaton = this;
  node.id = id_ << 24U | interned_.size();  // The limit on bytes keeps the count within 24 bits.
  node.kind = kind;
  node.skeleton = interned_.size();
  interned_.emplace(key, &node);
  return node;
}

Automaton::Node Automaton::intern(Kind kind, std::span<const Node> parts, uint32_t low,
                                  uint32_t high) {
  Deadline::check(parts.size());
  Hash key = Hash().add(static_cast<uint64_t>(kind)).add(low, high);
  for (const Node part : parts) key.add(part->id);
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  Expression& node = create(kind, key);
  node.parts = arena_.copy(parts);
  node.low = low;
  node.high = high;
  bool parts_are_measured = true;
  for (const Node part : parts) {
    node.is_text = node.is_text && part->is_text;
    node.is_counted = node.is_counted || part->is_counted;
    node.has_an_and = node.has_an_and || part->has_an_and || kind == Kind::kAnd;
    node.has_a_quote = node.has_a_quote || part->has_a_quote;
    parts_are_measured = parts_are_measured && part->known_distance.load() != Length::unknown();
  }
  describe(node);
  if (kind == Kind::kConcat) node.skeleton = mix(parts[0]->skeleton, parts[1]->skeleton);
  if (kind == Kind::kRepeat) node.skeleton = mix(parts[0]->skeleton, UINT64_MAX);
  if (node.nullable) {
    node.known_distance = Length{};
  } else if (parts_are_measured && kind != Kind::kAnd && kind != Kind::kNot) {
    node.known_distance = distance_from_parts(&node);
  }
  return &node;
}

Automaton::Node Automaton::set(std::span<const Symbol> bounds) {
  require(bounds.size() % 2 == 0 &&
              std::ranges::adjacent_find(bounds, std::greater_equal{}) == bounds.end(),
          "the bounds of a set must rise, in pairs");
  for (size_t index = 0; start_ == nullptr && index < bounds.size(); index += 2) {
    if (are_odd_cases(bounds[index], bounds[index + 1] - 1)) has_odd_cases_ = true;
  }
  if (bounds.empty()) return nothing_;
  Hash key = Hash().add(static_cast<uint64_t>(Kind::kSet));
  for (const Symbol bound : bounds) key.add(bound);
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  std::vector<Edge> ranges;
  Length shortest = Length::dead();
  for (size_t index = 0; index < bounds.size(); index += 2) {
    ranges.push_back({bounds[index], bounds[index + 1] - 1, empty_});
    if (!is_lacking(ranges.back().first, ranges.back().last))
      shortest = std::min(shortest, length_of(ranges.back()));
  }
  if (shortest.is_dead()) return nothing_;
  Expression& node = create(Kind::kSet, key);
  node.ranges = arena_.copy<Edge>(ranges);
  node.is_text = bounds.back() <= kControl;
  node.shortest = node.longest = node.farthest = shortest.characters;
  node.known_distance = shortest;
  return &node;
}

Automaton::Node Automaton::call(uint32_t index, Cost cost, const ByteSet& starts) {
  require(index < kRule - kCall, "too many documents");
  call_starts_.insert(starts);
  const uint32_t bytes = Length::capped(static_cast<uint64_t>(cost));
  call_lengths_[kCall + index] = {bytes, bytes};
  return set(std::array{kCall + index, kCall + index + 1});
}

Automaton::Node Automaton::rule(uint32_t index, Length shortest) {
  require(index < kRule - kCall && !shortest.is_dead(), "a rule is out of range");
  rule_count_ = std::max<size_t>(rule_count_, index + 1);
  call_lengths_[kRule + index] = shortest;
  const Node called = set(std::array{kRule + index, kRule + index + 1});
  // The parser ends a rule only after some text, so a rule that can be empty is made optional.
  return shortest.characters == 0 ? alt(std::array{called, empty_}) : called;
}

Automaton::Node Automaton::quote(const std::u32string& text, std::span<const uint8_t> flags) {
  sources_.emplace_back(text, flags, escaped_, *alphabet_);
  return rest_of_quote(static_cast<uint32_t>(sources_.size() - 1), Source::kRoot);
}

Automaton::Node Automaton::rest_of_quote(uint32_t source, uint32_t state) {
  const Source& own = sources_[source];
  const Length distance = own.distance(state);
  if (distance.is_dead()) return nothing_;
  const Hash key = Hash().add(static_cast<uint64_t>(Kind::kQuote)).add(state, source);
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  Expression& node = create(Kind::kQuote, key);
  node.low = state;
  node.high = source;
  node.has_a_quote = true;
  node.nullable = distance.characters == 0;
  node.shortest = distance.characters;
  node.longest = own.transitions(state).empty() ? 0 : Length::kLongest;
  node.farthest = own.farthest();
  node.known_distance = distance;
  return &node;
}

Automaton::Node Automaton::pair(Node head, Node tail) {
  if (head == nothing_ || tail == nothing_) return nothing_;
  if (head == empty_) return tail;
  if (tail == empty_) return head;
  if (head == any_text_ && tail->nullable && tail->is_text) return any_text_;
  if (tail == any_text_ && head->nullable && head->is_text) return any_text_;
  return intern(Kind::kConcat, std::array{head, tail});
}

// Nests a short sequence to the right, which is the form that `subsumes` reads.
Automaton::Node Automaton::chain(Node head, Node tail) {
  std::array<Node, kMaxRewrittenParts> links{};
  size_t count = 0;
  Node last = head;
  for (; last->kind == Kind::kConcat; last = last->parts[1]) {
    if (count == links.size()) return pair(head, tail);
    links[count++] = last->parts[0];
  }
  tail = pair(last, tail);
  while (count > 0) tail = pair(links[--count], tail);
  return tail;
}

Automaton::Node Automaton::concat(Node head, Node tail) {
  if (tail == empty_ || !head->is_counted) return pair(head, tail);
  if (head->kind != Kind::kAlt || head->parts.size() > kMaxRewrittenParts) return chain(head, tail);
  std::vector<Node> ways;
  for (const Node part : head->parts) ways.push_back(chain(part, tail));
  return alt(ways);
}

Automaton::Node Automaton::alt(std::span<const Node> items) {
  std::vector<Node> flat = flattened(items, Kind::kAlt, nothing_);
  if (std::ranges::find(flat, any_text_) != flat.end()) {
    std::erase_if(flat, [&](Node item) { return item->is_text && item != any_text_; });
  }
  if (std::ranges::count_if(flat, &Expression::is_counted) > 1) drop_subsumed(flat);
  if (flat.size() < 2) return flat.empty() ? nothing_ : flat[0];
  return intern(Kind::kAlt, flat);
}

Automaton::Node Automaton::both(std::span<const Node> items) {
  const std::vector<Node> flat = flattened(items, Kind::kAnd, any_text_);
  if (flat.size() < 2) return flat.empty() ? any_text_ : flat[0];
  uint32_t shortest = 0;
  uint32_t longest = Length::kLongest;
  for (const Node item : flat) {
    require(item->is_text, "only texts can be intersected");
    const bool is_contradicted =
        item->kind == Kind::kNot &&
        std::ranges::binary_search(flat, item->parts[0]->id, {}, &Expression::id);
    if (item == nothing_ || is_contradicted) return nothing_;
    shortest = std::max(shortest, item->shortest);
    longest = std::min(longest, item->longest);
  }
  if (shortest > longest) return nothing_;
  return longest == 0 ? empty_ : intern(Kind::kAnd, flat);
}

Automaton::Node Automaton::negate(Node item) {
  require(item->is_text, "only a text can be negated");
  if (item->kind == Kind::kNot) return item->parts[0];
  if (item == nothing_) return any_text_;
  return item == any_text_ ? nothing_ : intern(Kind::kNot, std::array{item});
}

Automaton::Node Automaton::repeat(Node item, uint32_t low, uint32_t high) {
  if (high < low) return nothing_;
  if (item->nullable) low = 0;
  if (high == 0 || item == empty_) return empty_;
  if (item == nothing_) return low == 0 ? empty_ : nothing_;
  const bool is_star = item->kind == Kind::kRepeat && item->low == 0 && item->high == kNoLimit;
  if (is_star || (high == 1 && (low == 1 || item->nullable))) return item;
  return intern(Kind::kRepeat, std::array{item}, low, high);
}

}  // namespace matcher
