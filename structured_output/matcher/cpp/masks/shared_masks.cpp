#include "masks/shared_masks.h"

#include "masks/draft.h"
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

uint32_t frame_count(const Thread& thread) {
  return thread.frame == nullptr ? 0 : thread.frame->depth + 1;
}

}  // namespace

// Builds one entry from the tokens that a walk accepts.
class SharedMasks::Collector : public Visitor {
 public:
  Collector(const Context& context, Machine& machine, const Thread& start, bool measures)
      : mask(context),
        trie(&context.vocabulary->trie()),
        machine_(machine),
        measures_(measures),
        start_bound_(measures ? machine.base_of_rise(start) : 0),
        may_repeat_its_key_(start.phase == Phase::kKey && start.may_repeat &&
                            start.frame->has_extra_keys) {}

  // In a string that has words as candidates, only the words are walked. The tokens of its patterns
  // come from the entry of the thread without words.
  [[nodiscard]] ByteSet bytes_to_try(const Thread& thread) const {
    return follows_words && !thread.has_left_lexeme ? word_bytes(thread) : possible_bytes(thread);
  }

  [[nodiscard]] Cover cover(const Thread& thread) const {
    const bool is_delicate =
        thread.frame != nullptr && (thread.frame->duties.needs_search || thread.may_repeat ||
                                    (thread.frame->duties.is_compared && !thread.is_novel));
    if (is_delicate || thread.lookups > 0 || (follows_words && !thread.has_left_lexeme)) return {};
    if (measures_ && thread.lexer.candidates.size() > 1) return {};
    return cover_of(thread);
  }

  void covered(const Thread& before, const Cover& cover, const Trie::Node& node) {
    subtrees.add(node);
    if (measures_) measure(before, cover.farthest);
  }

  void sliced(const Thread& before, const Cover& cover, const MaskPtr& slice) {
    mask.allow(slice);
    if (measures_) measure(before, cover.farthest);
  }

  bool skips(Threads before, const Trie::Node& node) {
    const Thread& thread = before[0];
    if (!follows_words || thread.has_left_lexeme) return false;
    if (!thread.lexer.must_end_at(node.byte)) return false;
    const bool is_a_word = std::ranges::any_of(thread.lexer.candidates, [&](const Candidate& each) {
      return each.state == nullptr && thread.lexer.is_whole(each);
    });
    // What follows a word may differ from what follows other text.
    if (is_a_word) mask.whole().ban(trie->all_tokens(node));
    return !is_a_word;
  }

  bool visit(Threads after, const Trie::Node& node) {
    // A thread that has left the string comes after the one that is still in it.
    if (follows_words && !after.back().has_left_lexeme && !after[0].lexer.has_words()) return false;
    if (node.has_tokens) allow(after, trie->own_tokens(node));
    return true;
  }

  void allow(Threads after, std::span<const Token> tokens) {
    mask.allow(tokens);
    bool is_risky = false;
    bool is_closer = false;
    for (const Thread& thread : after) {
      if (measures_) measure(thread, 0);
      is_closer = is_closer || thread.lookups > 0;
      is_risky = is_risky || thread.lookups > (may_repeat_its_key_ && !follows_words ? 1 : 0) ||
                 Machine::needs_proof(thread);
    }
    if (!is_risky && !is_closer) return;
    std::vector<Token>& list = is_risky ? entry.risky : entry.closers;
    list.insert(list.end(), tokens.begin(), tokens.end());
  }

  // Raises `entry.rise` to cover a state that costs at most `more` bytes more than `thread`.
  void measure(const Thread& thread, Cost more) { measure(add(machine_.bound(thread), more)); }

  void measure(Cost bound) {
    // A dead state needs a proof, which makes its token risky.
    if (bound < kDead) entry.rise = std::max(entry.rise, bound - start_bound_);
  }

  Entry entry;
  MaskDraft mask;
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

  static Cover cover(const Thread& thread) { return cover_of(thread); }
  void covered(const State& /*state*/, const Trie::Node& node) { collector.subtrees.add(node); }
  void sliced(const MaskPtr& slice) { collector.mask.allow(slice); }
  void tokens(const State& /*state*/, std::span<const Token> tokens) {
    collector.mask.allow(tokens);
  }
  void exit(const State& state, const Trie::Node& node, size_t /*depth*/) {
    general.run(state.thread, node);
  }
};

// The key of a thread with only its innermost `frames`.
Hash SharedMasks::key_of(const Thread& thread, uint32_t frames) {
  const bool is_whole = frames == frame_count(thread) || frames > kMaxPartialFrames;
  Hash key = is_whole ? machine_.mask_key(thread) : machine_.local_key(thread);
  const Frame* frame = thread.frame;
  for (uint32_t count = 0; !is_whole && count < frames; ++count, frame = frame->parent) {
    key.add(frame->own_hash);
  }
  return key.add(context_.key).add(is_whole ? 0 : frames, measures_ ? 1 : 0);
}

Shortcut SharedMasks::shortcut_to(const Thread& thread) {
  return context_.cache->shortcut(key_of(thread, frame_count(thread)));
}

EntryPtr SharedMasks::find(const Thread& thread) {
  MaskCache& cache = *context_.cache;
  const Hash whole = key_of(thread, frame_count(thread));
  EntryPtr entry = cache.find(whole);
  for (uint32_t frames = 1; !entry && frames < std::min(frame_count(thread), kMaxPartialFrames + 1);
       ++frames) {
    entry = cache.find(key_of(thread, frames));
    if (entry) cache.insert(whole, entry, bound_of(thread));
  }
  return entry;
}

EntryPtr SharedMasks::entry_of(const Thread& thread) {
  if (thread.phase == Phase::kFree) return context_.free;
  machine_.work_limit = machine_.work + kMaxMaskWork;
  if (EntryPtr known = find(thread)) return known;
  if (thread.text.parse != nullptr) return compute_in_rounds(thread);
  ++context_.cache->counts.computed;
  const ArenaScope scope(machine_.arena());
  Thread start = thread;
  start.has_gaps = true;
  start.has_left_lexeme = false;
  start.lookups = 0;
  EntryPtr base;
  if (start.is_in_string() && start.lexer.has_words()) {
    // The mask of the patterns alone is usually the same at each character of a key, so it is
    // cached separately from that of the words.
    const Thread plain = without_words(start, machine_.arena());
    if (!plain.lexer.candidates.empty()) base = find(plain);
    if (!plain.lexer.candidates.empty() && !base) base = compute(plain, nullptr);
  }
  return compute(start, base.get());
}

EntryPtr SharedMasks::compute(const Thread& thread, const Entry* without_words) {
  const Vocabulary& vocabulary = *context_.vocabulary;
  machine_.outermost_read = thread.frame == nullptr ? 0 : thread.frame->depth;
  Collector collector(context_, machine_, thread, measures_);
  Entry& entry = collector.entry;
  if (without_words != nullptr) {
    entry = *without_words;
    collector.mask.allow(without_words->mask);
    // The copied `rise` was measured from the thread without its words, whose cost may be higher.
    if (measures_) collector.measure(matcher::without_words(thread, machine_.arena()), entry.rise);
  }
  if (thread.is_in_string() && !thread.lexer.has_words()) {
    walk_string(thread, collector);
  } else if (thread.phase == Phase::kText) {
    walk_text(thread, collector);
  } else {
    collector.follows_words = thread.is_in_string();
    walk(machine_, context_, vocabulary.trie(), thread, collector);
  }
  const EntryPtr shared = finish(thread, collector);
  context_.cache->insert(key_of(thread, shared->frames), shared, bound_of(thread));
  return shared;
}

EntryPtr SharedMasks::compute_in_rounds(const Thread& thread) {
  MaskCache& cache = *context_.cache;
  EntryPtr entry;
  bool is_new = false;
  for (Horizon horizon(*thread.text.parse); !entry || !entry->frontier.empty(); horizon.deepen()) {
    Hash key = Hash(horizon.key()).add(context_.key).add(measures_ ? 1 : 0);
    thread.lexer.spelling.add_to(key);
    if (EntryPtr known = cache.find(key)) {
      entry = std::move(known);
      continue;
    }
    const ArenaScope scope(machine_.arena());
    Thread top = thread;
    top.text.parse = horizon.copy(machine_.arena());
    top.has_gaps = true;
    if (top.text.is_cut()) continue;
    entry = compute_round(top, entry.get());
    cache.insert(key, entry);
    is_new = true;
  }
  if (is_new) ++cache.counts.computed;
  cache.insert(key_of(thread, 0), entry, bound_of(thread));
  return entry;
}

EntryPtr SharedMasks::compute_round(const Thread& thread, const Entry* last_round) {
  Collector collector(context_, machine_, thread, measures_);
  if (last_round != nullptr) {
    collector.entry.rise = last_round->rise;
    collector.mask.allow(last_round->mask);
  }
  walk_text(thread, collector, last_round);
  return finish(thread, collector);
}

// Adds the tokens that no walk meets, and seals the entry.
EntryPtr SharedMasks::finish(const Thread& thread, Collector& collector) {
  Entry& entry = collector.entry;
  collector.mask.allow(collector.subtrees);
  if (thread.phase == Phase::kText) try_token_sets(thread, collector);
  for (const Token stop : context_.stops) collector.mask.set(stop, thread.is_complete());
  try_control_tokens(thread, collector);
  entry.mask = collector.mask.share();
  const bool needs_search = thread.frame != nullptr && thread.frame->duties.needs_search;
  entry.is_final =
      !needs_search && !thread.may_repeat && entry.risky.empty() && !entry.mask->is_empty();
  if (thread.frame != nullptr) {
    entry.frames = std::max(entry.frames, frame_count(thread) - machine_.outermost_read);
  }
  return std::make_shared<const Entry>(std::move(entry));
}

void SharedMasks::walk_string(const Thread& thread, Collector& collector) {
  const EntryPtr interior = interior_of(context_, machine_, thread);
  collector.mask.allow(interior->mask);
  for (size_t index = 0; measures_ && index < thread.lexer.candidates.size(); ++index) {
    // After a token, any one candidate may be the only one left.
    Thread alone = thread;
    alone.lexer.candidates = thread.lexer.candidates.subspan(index, 1);
    collector.measure(alone, interior->rise);
  }
  std::vector<Thread> threads;
  for (const Exit& exit : interior->exits) {
    threads.assign(1, thread);
    if (!exit.example.empty() && !machine_.step_token(threads, 0, exit.example)) continue;
    threads[0].must_leave = true;
    collector.trie = &exit.endings;
    walk(machine_, context_, exit.endings, threads[0], collector);
  }
}

void SharedMasks::walk_text(const Thread& thread, Collector& collector, const Entry* last_round) {
  const Vocabulary& vocabulary = *context_.vocabulary;
  TextVisitor visitor{{machine_, context_, vocabulary.trie(), collector}, collector};
  LexemeWalk text(machine_, context_, thread);
  if (text.states()[0].has_calls) {
    visitor.exit(text.states()[0], vocabulary.trie().nodes()[0], 0);
    return;
  }
  last_round == nullptr ? text.run(visitor) : text.resume(last_round->frontier, visitor);
  collector.entry.frontier = std::move(text.undecided);
  for (size_t index = 0; measures_ && index < text.states().size(); ++index) {
    const LexemeWalk::State& state = text.states()[index];
    collector.measure(state.thread, state.cover ? state.cover->farthest : 0);
  }
}

void SharedMasks::try_token_sets(const Thread& thread, Collector& collector) {
  if (thread.lexer.spelling.is_partial()) return;
  thread.text.for_each_edge(kControl, kCall - 1, [&](const Edge& edge, Cost after) {
    const Token last = std::min(edge.last - kControl, context_.vocabulary->size() - 1);
    for (Token token = std::max(edge.first, kControl) - kControl; token <= last; ++token) {
      collector.mask.allow(token);
    }
    if (measures_) collector.measure(after);
  });
}

void SharedMasks::try_control_tokens(const Thread& thread, Collector& collector) {
  std::vector<Thread> threads;
  for (const Token token : machine_.program().controls) {
    threads.assign(1, thread);
    const bool is_legal = machine_.step_token(threads, token, {});
    if (context_.is_stop(token)) {
      // A tag may name the stop token as its own last marker.
      if (std::ranges::any_of(threads, &Thread::is_complete)) collector.mask.allow(token);
      // If that depends on a part of the stack that was cut, ask for another round. An entry for
      // the root does so without naming a subtree.
      if (!threads.empty() && threads[0].text.is_cut()) collector.entry.frontier.emplace_back();
    } else if (is_legal) {
      collector.allow(threads, {&token, 1});
    } else {
      collector.mask.set(token, false);
    }
  }
}

}  // namespace matcher
