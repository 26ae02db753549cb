#include "masks/interior.h"

#include "masks/lexeme_walk.h"

namespace matcher {
namespace {

enum class Purpose : uint8_t { kInterior = 1, kGroups };

Hash lexeme_key(Purpose purpose, const Reading& reading, uint32_t reach) {
  Hash key = Hash().add(UINT64_MAX).add(static_cast<uint64_t>(purpose));
  if (reading.phase == Phase::kText) {
    reading.text.add_to(key);
  } else {
    const Form& form = *reading.lexer.form;
    for (const uint64_t word : form.closers.words) key.add(word);
    key.add(form.has_escapes ? 1 : 0, form.closers_are_final ? 1 : 0);
  }
  reading.lexer.add_to(key, reach);
  return key;
}

using State = LexemeWalk::State;

struct InteriorVisitor {
  static constexpr bool kTakesSlices = true;
  static constexpr bool kPassesClosers = true;

  struct PendingExit {
    std::string_view example;
    std::vector<Trie::Item> endings;
  };

  const Vocabulary& vocabulary;
  Mask mask;
  Subtrees subtrees;
  std::vector<PendingExit> exits;
  std::unordered_map<uint64_t, size_t> exit_numbers;

  static Cover cover(const Reading& reading) { return cover_of(reading); }
  void covered(const State& /*state*/, const Trie::Node& node) { subtrees.add(node); }
  void sliced(const MaskPtr& slice) { mask.allow(*slice); }
  void tokens(const State& /*state*/, std::span<const Token> tokens) { mask.allow(tokens); }

  void exit(const State& state, const Trie::Node& node, size_t depth) {
    const Lexer& lexer = state.reading.lexer;
    uint64_t whole = 0;
    for (const Candidate& candidate : lexer.candidates) {
      if (lexer.is_whole(candidate)) whole = mix(whole, candidate.owner);
    }
    if (whole == 0) return;
    const auto tokens = vocabulary.trie().all_tokens(node);
    const auto [number, is_new] = exit_numbers.try_emplace(whole, exits.size());
    if (is_new) exits.push_back({vocabulary.text(tokens[0]).substr(0, depth), {}});
    for (const Token token : tokens) {
      exits[number->second].endings.push_back({vocabulary.text(token).substr(depth), token});
    }
  }
};

// The characters that leave a parse just as it is.
Cover loop_of(const Reading& reading, Machine& machine) {
  const Parse& parse = *reading.text.parse;
  const Cover widest = cover_of(reading);
  Cover loop{.length = kNoLimit};
  std::vector<Reading> readings;
  for (Symbol code = CharSet::kFirstOrdinary; code < 0x80; ++code) {
    if (!widest.characters.has(code)) continue;
    const auto differs = [&](const Head& each) {
      return each.set->after(code) != each.set->after(loop.example());
    };
    if (loop.characters.size() > 0 && !parse.any_of(differs)) {
      loop.characters.insert(code);
      continue;
    }
    readings.assign(1, reading);
    machine.step(readings, 0, 1, code);
    if (readings.size() == 2 && readings[1].text.parse->hash == parse.hash)
      loop.characters.insert(code);
  }
  if (loop.characters.size() == 0) return {};
  bool takes_wide = widest.characters.has(CharSet::kNonAscii);
  reading.text.for_each_expression(0, [&](const Expression& state, Cost /*after*/) {
    const Edges& edges = state.edges();
    takes_wide = takes_wide && edges.target(loop.example()) == edges.wide_target &&
                 (edges.wide_target == nullptr || edges.all_wide_lead_to(edges.wide_target));
  });
  if (takes_wide) loop.characters.insert(CharSet::kNonAscii);
  return loop;
}

struct GroupVisitor {
  static constexpr bool kTakesSlices = false;
  // A token with a byte that may start the closing mark has two readings, and so belongs to no
  // group.
  static constexpr bool kPassesClosers = false;

  struct PendingGroup {
    std::vector<Token> tokens;
    Subtrees subtrees;
    uint32_t spread = 0;
  };

  const Vocabulary& vocabulary;
  Machine& machine;
  std::vector<PendingGroup> groups;
  std::unordered_map<Hash, uint32_t, HashHasher> numbers;

  PendingGroup& group_of(State& state) {
    if (state.tag != kNoLimit) return groups[state.tag];
    Lexer lexer = state.reading.lexer;
    Hash key;
    // In free text, every unfinished character is nearly as good as any other of its length. That
    // is worth using only where there are several candidates, and so each ending takes long to
    // find.
    const bool is_free =
        lexer.candidates.size() > 1 && std::ranges::all_of(lexer.candidates, &Candidate::is_free);
    const uint32_t missing =
        is_free && !lexer.spelling.is_escape() ? lexer.spelling.fewest_bytes() : 0;
    if (missing > 0) lexer.spelling = {};
    if (lexer.candidates.size() > 1) {
      lexer.add_to(key, vocabulary.reach());
    } else if (const TextState text = state.reading.text; text.parse != nullptr) {
      if (!state.reading.is_complete()) text.add_to(key);
      lexer.spelling.add_to(key);
    } else {
      // With one pattern, the ending depends only on its state. All states in which it can end at
      // once form one group.
      const Expression& pattern =
          *(lexer.candidates.empty() ? state.reading.text.regular : lexer.candidates[0].state);
      key.add(pattern.nullable && !lexer.spelling.is_partial() ? 0 : pattern.id);
      lexer.spelling.add_to(key);
    }
    for (const Candidate& candidate : lexer.candidates) key.add(candidate.owner);
    const auto [number, is_new] =
        numbers.try_emplace(key.add(missing), static_cast<uint32_t>(groups.size()));
    if (is_new) groups.push_back({.spread = missing});
    state.tag = number->second;
    return groups[state.tag];
  }

  [[nodiscard]] Cover cover(const Reading& reading) const {
    if (reading.text.parse != nullptr) return loop_of(reading, machine);
    const auto& candidates = reading.lexer.candidates;
    const auto is_unlimited = [](const Candidate& each) {
      return each.is_free() && each.lexeme->longest == kNoLimit;
    };
    if (candidates.size() > 1 && !std::ranges::all_of(candidates, is_unlimited)) return {};
    Cover cover = cover_of(reading, [](const Expression& state) {
      const Run& run = state.run();
      return run.loops_at_once || run.can_always_end ? &run : nullptr;
    });
    cover.characters.erase(CharSet::kUnfinished);
    return cover;
  }
  static void sliced(const MaskPtr& /*slice*/) {}
  void covered(State& state, const Trie::Node& node) { group_of(state).subtrees.add(node); }
  void tokens(State& state, std::span<const Token> tokens) {
    for (const Token token : tokens) group_of(state).tokens.push_back(token);
  }
  static void exit(const State& /*state*/, const Trie::Node& /*node*/, size_t /*depth*/) {}
};

}  // namespace

Reading without_words(const Reading& reading, Arena& arena) {
  Reading plain = reading;
  const std::span kept = arena.copy(reading.lexer.candidates);
  const auto dropped = std::ranges::remove(kept, nullptr, &Candidate::state);
  plain.lexer.candidates = kept.first(kept.size() - dropped.size());
  return plain;
}

EntryPtr interior_of(const Context& context, Machine& machine, const Reading& reading) {
  const Vocabulary& vocabulary = *context.vocabulary;
  const Hash key = lexeme_key(Purpose::kInterior, reading, vocabulary.reach());
  if (EntryPtr known = context.cache->find(key)) return known;
  InteriorVisitor visitor{vocabulary, Mask(vocabulary.words())};
  LexemeWalk walk(machine, context, reading);
  walk.run(visitor);
  visitor.subtrees.allow_in(visitor.mask, vocabulary);
  auto entry = std::make_shared<Entry>(Entry{.mask = context.cache->share(visitor.mask)});
  for (const State& state : walk.states()) {
    if (state.cover) entry->rise = std::max(entry->rise, state.cover->farthest);
    for (const Candidate& candidate : state.reading.lexer.candidates) {
      entry->rise = std::max(entry->rise, state.reading.lexer.pattern_cost(candidate));
    }
  }
  for (auto& [example, endings] : visitor.exits) {
    entry->exits.push_back({std::string(example), Trie(std::move(endings))});
  }
  context.cache->insert(key, entry);
  return entry;
}

EntryPtr groups_of(const Context& context, Machine& machine, const Reading& reading) {
  const Vocabulary& vocabulary = *context.vocabulary;
  const Hash key = lexeme_key(Purpose::kGroups, reading, vocabulary.reach());
  if (EntryPtr known = context.cache->find(key)) return known;
  GroupVisitor visitor{vocabulary, machine};
  // Where a token may also be taken whole, its bytes do not tell where it leads.
  const bool is_read_twice = reading.phase == Phase::kText && machine.program().takes_whole_tokens;
  if (LexemeWalk walk(machine, context, reading); !walk.states()[0].has_calls && !is_read_twice)
    walk.run(visitor);
  auto entry = std::make_shared<Entry>();
  Mask all(vocabulary.words());
  for (auto& [tokens, subtrees, spread] : visitor.groups) {
    Group& group = entry->groups.emplace_back(Group{.spread = spread});
    if (tokens.size() + subtrees.count() <= vocabulary.words()) {
      subtrees.for_each(
          vocabulary, [&](auto range) { tokens.insert(tokens.end(), range.begin(), range.end()); });
      group.example = tokens[0];
      all.allow(tokens);
      group.tokens = std::move(tokens);
      continue;
    }
    Mask& mask = group.mask.emplace(vocabulary.words());
    mask.allow(tokens);
    subtrees.allow_in(mask, vocabulary);
    mask.all_of([&](Token token) {
      group.example = token;
      return false;
    });
    all.allow(mask);
  }
  entry->mask = context.cache->share(all);
  context.cache->insert(key, entry);
  return entry;
}

}  // namespace matcher
