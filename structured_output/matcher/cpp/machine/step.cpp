// The transition function: which part of a state a symbol belongs to.
#include "machine/machine.h"
#include "machine/ways.h"

namespace matcher {
namespace {

// What one step of a grammar may spend, in units of `Machine::work`.
constexpr int64_t kMaxParserWork = 500'000;

bool is_whitespace(Symbol symbol) {
  return symbol == ' ' || symbol == '\n' || symbol == '\t' || symbol == '\r';
}

}  // namespace

Scratch& Scratch::of_this_thread() {
  thread_local Scratch scratch;
  return scratch;
}

Thread Machine::start() {
  Thread thread;
  if (program_.text) {
    thread.phase = Phase::kText;
    thread.text = program_.grammar ? TextState{.parse = Parser::start(*program_.grammar, arena_)}
                                   : TextState{program_.text->start()};
  } else if (!program_.documents.empty()) {
    enter_document(thread, *program_.documents[0], program_.documents[0]->root(), {});
  }
  return thread;
}

std::vector<Thread> Machine::start_inside(const Document& document, const Container& container) {
  Thread thread;
  enter_document(thread, document, *container.owner, {});
  scratch_.ways.assign(1, start_of(container));
  scratch_.inner.clear(document);
  scratch_.values.clear();
  push(thread, *container.form);
  if (!document.is_marked()) return {thread};
  std::vector<Thread> threads;
  unfold(threads, thread);
  return threads;
}

void Machine::enter_document(Thread& thread, const Document& document, const Value& root,
                             TextState after) {
  const std::span<const Way> ways(arena_.make(Way{.awaited = &root}), 1);
  thread.frame = arena_.make(Frame{.document = &document, .after = after, .ways = ways});
  thread.text = {};
  thread.phase = Phase::kBeforeValue;
  thread.whitespace = 0;
}

bool Machine::step_token(std::vector<Thread>& threads, Token token, std::string_view text) {
  if (!program_.takes_whole_tokens || text.empty()) {
    step_bytes(threads, token, text);
  } else {
    std::vector<Thread> whole = threads;
    step_bytes(whole, token, {});
    step_bytes(threads, token, text);
    threads.insert(threads.end(), whole.begin(), whole.end());
    drop_twins(threads, 0);
  }
  for (Thread& thread : threads) {
    if (thread.text.parse == nullptr || thread.lexer.spelling.is_partial()) continue;
    thread.text.parse = scratch_.parser.after_token(*thread.text.parse, arena_);
  }
  return !threads.empty();
}

void Machine::step_bytes(std::vector<Thread>& threads, Token token, std::string_view text) {
  for (size_t index = 0; index < std::max<size_t>(text.size(), 1) && !threads.empty(); ++index) {
    const Symbol symbol = text.empty() ? kControl + token : static_cast<uint8_t>(text[index]);
    const size_t count = threads.size();
    // Nearly always there is one thread, well inside a document, and it can be moved in place.
    const Frame* frame = threads[0].frame;
    if (count == 1 && frame != nullptr && frame->depth > 0 && !frame->form->is_marked()) {
      if (!advance(threads[0], symbol)) threads.clear();
      continue;
    }
    step(threads, 0, count, symbol);
    threads.erase(threads.begin(), threads.begin() + static_cast<ptrdiff_t>(count));
  }
}

void Machine::step(std::vector<Thread>& threads, size_t first, size_t end, Symbol symbol) {
  const size_t known = threads.size();
  for (size_t index = first; index < end; ++index) step_one(threads, index, symbol);
  if (threads.size() > known + 1) drop_twins(threads, known);
}

void Machine::step_one(std::vector<Thread>& threads, size_t index, Symbol symbol) {
  if (threads[index].is_among_marks()) return step_marked(threads, threads[index], symbol);
  const auto try_last = [&] {
    if (!advance(threads.back(), symbol)) {
      threads.pop_back();
    } else if (threads.back().phase == Phase::kScalar && threads.back().frame->depth == 0) {
      // A number that is a whole document has no delimiter, so it may end after any digit.
      threads.push_back(threads.back());
      if (!end_lexeme(threads.back())) threads.pop_back();
    }
  };
  threads.push_back(threads[index]);
  try_last();
  if (threads[index].phase != Phase::kText || threads[index].lexer.spelling.is_partial()) return;
  const TextState text = threads[index].text;
  if (!text.has_documents()) return;
  text.for_each_edge(kCall, kRule - 1, [&](const Edge& call, Cost /*after*/) {
    const Document& document = *program_.documents.at(call.first - kCall);
    Thread inside = threads[index];
    enter_document(inside, document, document.root(), text_after(text, call.first));
    if (document.is_marked()) {
      unfold_and_step(threads, inside, symbol);
    } else {
      threads.push_back(inside);
      try_last();
    }
  });
}

void Machine::drop_twins(std::vector<Thread>& threads, size_t first) {
  std::vector<Hash> kept;
  for (size_t index = first; index < threads.size() && kept.size() < kMaxThreads; ++index) {
    const Hash key = ending_key(threads[index]).add(threads[index].whitespace);
    if (std::ranges::find(kept, key) != kept.end()) continue;
    threads[first + kept.size()] = threads[index];
    kept.push_back(key);
  }
  threads.resize(first + kept.size());
}

// Moves one thread over one symbol of text or JSON. After false, the thread is of no further use.
bool Machine::advance(Thread& thread, Symbol symbol) {
  switch (thread.phase) {
    case Phase::kFree:
      return true;
    case Phase::kDone:
      return false;
    case Phase::kText:
      return advance_text(thread, symbol);
    case Phase::kString:
    case Phase::kKey:
      return advance_string(thread, symbol);
    case Phase::kScalar:
      if (!is_whitespace(symbol) && symbol != ',' && symbol != ']' && symbol != '}') {
        return symbol < 0x80 && thread.lexer.feed(symbol, arena_);
      }
      return thread.frame->depth > 0 && end_lexeme(thread) &&
             advance_between_values(thread, symbol);
    default:
      return advance_between_values(thread, symbol);
  }
}

// The text state after a character, a token or a document. If that cannot come, the result's
// `exists()` is false.
TextState Machine::text_after(TextState text, Symbol symbol) {
  if (text.parse != nullptr) {
    const int64_t limit = std::min(work_limit, work + kMaxParserWork);
    return {.parse = scratch_.parser.step(*text.parse, symbol, arena_, work, limit)};
  }
  const Expression* next = text.regular->edges().target(symbol);
  return {is_live(next) ? next : nullptr};
}

bool Machine::advance_text(Thread& thread, Symbol symbol) {
  Spelling& spelling = thread.lexer.spelling;
  if (symbol >= kControl ? spelling.is_partial() : !spelling.feed(symbol, false)) return false;
  if (!spelling.is_partial()) {
    thread.text = text_after(thread.text, symbol >= kControl ? symbol : spelling.first());
    return thread.text.exists();
  }
  bool can_go_on = false;
  thread.text.for_each_edge(spelling.first(), spelling.last(),
                            [&](const Edge&, Cost) { can_go_on = true; });
  return can_go_on;
}

bool Machine::advance_between_values(Thread& thread, Symbol symbol) {
  const Frame& frame = *thread.frame;
  if (is_whitespace(symbol)) {
    if (frame.depth == 0 || thread.whitespace >= frame.document->whitespace()) return false;
    ++thread.whitespace;
    return true;
  }
  thread.whitespace = 0;
  const bool may_close = thread.phase == Phase::kOpened || thread.phase == Phase::kAfterValue;
  if (may_close && symbol == (frame.is_object ? '}' : ']')) return close(thread);
  switch (thread.phase) {
    case Phase::kBeforeValue:
      return start_value(thread, symbol);
    case Phase::kBeforeColon:
      thread.phase = Phase::kBeforeValue;
      return symbol == ':';
    case Phase::kAfterValue:
      if (symbol != ',') return false;
      thread.phase = Phase::kBeforeKey;
      return frame.is_object ? can_take_a_key(frame) : start_item(thread);
    default:
      if (!frame.is_object) return start_item(thread) && start_value(thread, symbol);
      return symbol == '"' && start_key(thread);
  }
}

bool Machine::advance_string(Thread& thread, Symbol symbol) {
  if (symbol != '"' || thread.lexer.spelling.is_partial()) return extend(thread, symbol);
  thread.has_left_lexeme = true;
  return thread.phase == Phase::kKey ? end_key(thread) : end_lexeme(thread);
}

bool Machine::extend(Thread& thread, Symbol symbol) {
  Lexer& lexer = thread.lexer;
  if (symbol >= (thread.phase == Phase::kScalar ? 0x80 : 0x100) || lexer.must_end_at(symbol) ||
      !lexer.feed(symbol, arena_))
    return false;
  if (thread.may_repeat && !thread.has_gaps && !lexer.spelling.is_partial()) {
    const Memory::Node* rival = Memory::find(thread.rivals, lexer.spelling.first());
    thread.may_repeat = rival != nullptr;
    thread.rivals = rival == nullptr ? nullptr : rival->next;
    if (rival == nullptr && thread.frame->duties.is_compared) thread.is_novel = true;
  }
  return true;
}

}  // namespace matcher
