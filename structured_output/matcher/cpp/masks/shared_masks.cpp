#include "masks/shared_masks.h"

#include "masks/builder.h"
#include "masks/horizon.h"
#include "masks/interior.h"
#include "masks/lexeme_walk.h"
#include "masks/walk.h"

namespace matcher {
namespace {

// If a walk read more frames than this, its entry is keyed by the whole stack.
constexpr uint32_t kMaxPartialFrames = 6;
// What one mask of a grammar may spend, in units of `Machine::work`: some tens of milliseconds.
constexpr int64_t kMaxMaskWork = 2'000'000;

uint32_t frame_count(const Reading& reading) {
  return reading.frame == nullptr ? 0 : reading.frame->depth + 1;
}

}  // namespace

// Builds one entry from the tokens that a walk accepts.
class SharedMasks::Collector : public Visitor {
 public:
  Collector(const Context& context, Machine& machine, const Reading& start, bool measures)
      : mask(context),
        trie(&context.vocabulary->trie()),
        machine_(machine),
        measures_(measures),
        start_bound_(measures ? machine.base_of_rise(start) : 0),
        may_repeat_its_key_(start.phase == Phase::kKey && start.may_repeat &&
                            start.frame->has_extra_keys) {}

  // In a string that has words as candidates, only the words are walked. The tokens of its patterns
  // come from the entry of the reading without words.
  [[nodiscard]] ByteSet bytes_to_try(const Reading& reading) const {
    return follows_words && !reading.has_left_lexeme ? word_bytes(reading)
                                                     : possible_bytes(reading);
  }

  [[nodiscard]] Cover cover(const Reading& reading) const {
    const bool is_delicate =
        reading.frame != nullptr && (reading.frame->duties.needs_search || reading.may_repeat ||
                                     (reading.frame->duties.is_compared && !reading.is_novel));
    if (is_delicate || reading.lookups > 0 || (follows_words && !reading.has_left_lexeme))
      return {};
    if (measures_ && reading.lexer.candidates.size() > 1) return {};
    return cover_of(reading);
  }

  void covered(const Reading& before, const Cover& cover, const Trie::Node& node) {
    subtrees.add(node);
    if (measures_) measure(before, cover.farthest);
  }

  void sliced(const Reading& before, const Cover& cover, const MaskPtr& slice) {
    mask.allow(slice);
    if (measures_) measure(before, cover.farthest);
  }

  bool skips(Readings before, const Trie::Node& node) {
    const Reading& reading = before[0];
    if (!follows_words || reading.has_left_lexeme) return false;
    if (!reading.lexer.must_end_at(node.byte)) return false;
    const bool is_a_word =
        std::ranges::any_of(reading.lexer.candidates, [&](const Candidate& each) {
          return each.state == nullptr && reading.lexer.is_whole(each);
        });
    // What follows a word may differ from what follows other text.
    if (is_a_word) mask.whole().ban(trie->all_tokens(node));
    return !is_a_word;
  }

  bool visit(Readings after, const Trie::Node& node) {
    // A reading that has left the string comes after the one that is still in it.
    if (follows_words && !after.back().has_left_lexeme && !after[0].lexer.has_words()) return false;
    if (node.has_tokens) allow(after, trie->own_tokens(node));
    return true;
  }

  void allow(Readings after, std::span<const Token> tokens) {
    mask.allow(tokens);
    bool is_risky = false;
    bool is_closer = false;
    for (const Reading& reading : after) {
      if (measures_) measure(reading, 0);
      is_closer = is_closer || reading.lookups > 0;
      is_risky = is_risky || reading.lookups > (may_repeat_its_key_ && !follows_words ? 1 : 0) ||
                 Machine::needs_proof(reading);
    }
    if (!is_risky && !is_closer) return;
    std::vector<Token>& list = is_risky ? entry.risky : entry.closers;
    list.insert(list.end(), tokens.begin(), tokens.end());
  }

  // Raises `entry.rise` to cover a state that costs at most `more` bytes more than `reading`.
  void measure(const Reading& reading, Cost more) { measure(add(machine_.bound(reading), more)); }

  void measure(Cost bound) {
    // A dead state needs a proof, which makes its token risky.
    if (bound < kDead) entry.rise = std::max(entry.rise, bound - start_bound_);
  }

  Entry entry;
  MaskBuilder mask;
  Subtrees subtrees;
  const Trie* trie;
  bool follows_words = false;

 private:
  Machine& machine_;
  bool measures_;
  Cost start_bound_;
  bool may_repeat_its_key_;
};

// Leaves to the general walk the tokens in which a document may start.
struct SharedMasks::TextVisitor {
  using State = LexemeWalk::State;
  static constexpr bool kTakesSlices = true;
  static constexpr bool kPassesClosers = true;

  Walk<Collector> general;
  Collector& collector;

  static Cover cover(const Reading& reading) { return cover_of(reading); }
  void covered(const State& /*state*/, const Trie::Node& node) { collector.subtrees.add(node); }
  void sliced(const MaskPtr& slice) { collector.mask.allow(slice); }
  void tokens(const State& /*state*/, std::span<const Token> tokens) {
    collector.mask.allow(tokens);
  }
  void exit(const State& state, const Trie::Node& node, size_t /*depth*/) {
    general.run(state.reading, node);
  }
};

// The key of a reading with only its innermost `frames`.
Hash SharedMasks::key_of(const Reading& reading, uint32_t frames) {
  const bool is_whole = frames == frame_count(reading) || frames > kMaxPartialFrames;
  Hash key = is_whole ? machine_.mask_key(reading) : machine_.local_key(reading);
  const Frame* frame = reading.frame;
  for (uint32_t count = 0; !is_whole && count < frames; ++count, frame = frame->parent) {
    key.add(frame->own_hash);
  }
  return key.add(context_.key).add(is_whole ? 0 : frames, static_cast<uint32_t>(measure_));
}

Shortcut SharedMasks::shortcut_to(const Reading& reading) {
  return context_.cache->shortcut(key_of(reading, frame_count(reading)));
}

EntryPtr SharedMasks::find(const Reading& reading) {
  MaskCache& cache = *context_.cache;
  const Hash whole = key_of(reading, frame_count(reading));
  EntryPtr entry = cache.find(whole);
  for (uint32_t frames = 1;
       !entry && frames < std::min(frame_count(reading), kMaxPartialFrames + 1); ++frames) {
    entry = cache.find(key_of(reading, frames));
    if (entry) cache.insert(whole, entry, bound_of(reading));
  }
  return entry;
}

EntryPtr SharedMasks::entry_of(const Reading& reading) {
  if (reading.phase == Phase::kFree) return context_.free;
  machine_.work_limit = machine_.work + kMaxMaskWork;
  if (EntryPtr known = find(reading)) return known;
  if (reading.text.parse != nullptr) return compute_in_rounds(reading);
  ++context_.cache->counts.computed;
  const ArenaScope scope(machine_.arena());
  Reading start = reading;
  start.has_gaps = true;
  start.has_left_lexeme = false;
  start.lookups = 0;
  EntryPtr base;
  if (start.is_in_string() && start.lexer.has_words()) {
    // The mask of the patterns alone is usually the same at each character of a key, so it is
    // cached separately from that of the words.
    const Reading plain = without_words(start, machine_.arena());
    if (!plain.lexer.candidates.empty()) base = find(plain);
    if (!plain.lexer.candidates.empty() && !base) base = compute(plain, nullptr);
  }
  return compute(start, base.get());
}

EntryPtr SharedMasks::compute(const Reading& reading, const Entry* without_words) {
  const Vocabulary& vocabulary = *context_.vocabulary;
  machine_.outermost_read = reading.frame == nullptr ? 0 : reading.frame->depth;
  machine_.has_dropped_readings = false;
  Collector collector(context_, machine_, reading, measures());
  Entry& entry = collector.entry;
  if (without_words != nullptr) {
    entry = *without_words;
    collector.mask.allow(without_words->mask);
    // The copied `rise` was measured from the reading without its words, whose cost may be higher.
    if (measures())
      collector.measure(matcher::without_words(reading, machine_.arena()), entry.rise);
  }
  if (reading.is_in_string() && !reading.lexer.has_words()) {
    walk_string(reading, collector);
  } else if (reading.phase == Phase::kText) {
    walk_text(reading, collector);
  } else {
    collector.follows_words = reading.is_in_string();
    walk(machine_, context_, vocabulary.trie(), reading, collector);
  }
  const EntryPtr shared = finish(reading, collector);
  context_.cache->insert(key_of(reading, shared->frames), shared, bound_of(reading));
  return shared;
}

EntryPtr SharedMasks::compute_in_rounds(const Reading& reading) {
  MaskCache& cache = *context_.cache;
  EntryPtr entry;
  bool is_new = false;
  for (Horizon horizon(*reading.text.parse); !entry || !entry->frontier.empty(); horizon.deepen()) {
    Hash key = Hash(horizon.key()).add(context_.key).add(static_cast<uint32_t>(measure_));
    reading.lexer.spelling.add_to(key);
    if (EntryPtr known = cache.find(key)) {
      entry = std::move(known);
      continue;
    }
    const ArenaScope scope(machine_.arena());
    Reading top = reading;
    top.text.parse = horizon.copy(machine_.arena());
    top.has_gaps = true;
    if (top.text.is_cut()) continue;
    entry = compute_round(top, entry.get());
    cache.insert(key, entry);
    is_new = true;
  }
  if (is_new) ++cache.counts.computed;
  cache.insert(key_of(reading, 0), entry, bound_of(reading));
  return entry;
}

EntryPtr SharedMasks::compute_round(const Reading& reading, const Entry* last_round) {
  Collector collector(context_, machine_, reading, measures());
  if (last_round != nullptr) {
    collector.entry.rise = last_round->rise;
    collector.entry.is_undecided = last_round->is_undecided;
    collector.mask.allow(last_round->mask);
  }
  walk_text(reading, collector, last_round);
  return finish(reading, collector);
}

// Adds the tokens that no walk meets, and seals the entry.
EntryPtr SharedMasks::finish(const Reading& reading, Collector& collector) {
  Entry& entry = collector.entry;
  collector.mask.allow(collector.subtrees);
  if (reading.phase == Phase::kText) try_token_sets(reading, collector);
  for (const Token stop : context_.stops) collector.mask.set(stop, reading.is_complete());
  try_control_tokens(reading, collector);
  entry.mask = collector.mask.share();
  entry.is_undecided = std::exchange(machine_.has_dropped_readings, false) || entry.is_undecided;
  entry.is_final = !reading.needs_search() && !reading.may_repeat && entry.risky.empty() &&
                   !entry.is_undecided && !entry.mask->is_empty();
  if (reading.frame != nullptr) {
    entry.frames = std::max(entry.frames, frame_count(reading) - machine_.outermost_read);
  }
  return std::make_shared<const Entry>(std::move(entry));
}

void SharedMasks::walk_string(const Reading& reading, Collector& collector) {
  const EntryPtr interior = interior_of(context_, machine_, reading);
  collector.mask.allow(interior->mask);
  for (size_t index = 0; measures() && index < reading.lexer.candidates.size(); ++index) {
    // After a token, any one candidate may be the only one left.
    Reading alone = reading;
    alone.lexer.candidates = reading.lexer.candidates.subspan(index, 1);
    collector.measure(alone, interior->rise);
  }
  std::vector<Reading> readings;
  for (const Exit& exit : interior->exits) {
    readings.assign(1, reading);
    if (!exit.example.empty() && !machine_.step_token(readings, 0, exit.example)) continue;
    readings[0].must_leave = true;
    collector.trie = &exit.endings;
    walk(machine_, context_, exit.endings, readings[0], collector);
  }
}

void SharedMasks::walk_text(const Reading& reading, Collector& collector, const Entry* last_round) {
  const Vocabulary& vocabulary = *context_.vocabulary;
  TextVisitor visitor{{machine_, context_, vocabulary.trie(), collector}, collector};
  LexemeWalk text(machine_, context_, reading);
  if (text.states()[0].has_calls) {
    visitor.exit(text.states()[0], vocabulary.trie().nodes()[0], 0);
    return;
  }
  last_round == nullptr ? text.run(visitor) : text.resume(last_round->frontier, visitor);
  collector.entry.frontier = std::move(text.undecided);
  for (size_t index = 0; measures() && index < text.states().size(); ++index) {
    const LexemeWalk::State& state = text.states()[index];
    collector.measure(state.reading, state.cover ? state.cover->farthest : 0);
  }
}

void SharedMasks::try_token_sets(const Reading& reading, Collector& collector) {
  if (reading.lexer.spelling.is_partial()) return;
  reading.text.for_each_edge(kControl, kCall - 1, [&](const Edge& edge, Cost after) {
    const Token last = std::min(edge.last - kControl, context_.vocabulary->size() - 1);
    for (Token token = std::max(edge.first, kControl) - kControl; token <= last; ++token) {
      collector.mask.allow(token);
    }
    if (measures()) collector.measure(after);
  });
}

void SharedMasks::try_control_tokens(const Reading& reading, Collector& collector) {
  std::vector<Reading> readings;
  for (const Token token : machine_.program().controls) {
    readings.assign(1, reading);
    const bool is_legal = machine_.step_token(readings, token, {});
    if (context_.is_stop(token)) {
      // A tag may name the stop token as its own last marker.
      if (std::ranges::any_of(readings, &Reading::is_complete)) collector.mask.allow(token);
      // If that depends on a part of the stack that was cut, ask for another round. An entry for
      // the root does so without naming a subtree.
      if (!readings.empty() && readings[0].text.is_cut()) collector.entry.frontier.emplace_back();
    } else if (is_legal) {
      collector.allow(readings, {&token, 1});
    } else {
      collector.mask.set(token, false);
    }
  }
}

}  // namespace matcher
