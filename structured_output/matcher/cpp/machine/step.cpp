// The transition function: which part of a state a symbol belongs to.
#include "machine/machine.h"
#include "machine/ways.h"

namespace matcher {
namespace {

// What one step of a grammar may spend, in units of `Machine::work`.
constexpr int64_t kMaxParserWork = 500'000;

}  // namespace

Scratch& Scratch::of_this_thread() {
  thread_local Scratch scratch;
  return scratch;
}

Reading Machine::start() {
  Reading reading;
  if (program_.text) {
    reading.phase = Phase::kText;
    reading.text = program_.grammar ? TextState{.parse = Parser::start(*program_.grammar, arena_)}
                                    : TextState{program_.text->start()};
  } else if (!program_.documents.empty()) {
    enter_document(reading, *program_.documents[0], program_.documents[0]->root(), {});
  }
  return reading;
}

std::vector<Reading> Machine::start_inside(const Document& document, const Container& container) {
  Reading reading;
  enter_document(reading, document, *container.owner, {});
  scratch_.ways.assign(1, start_of(container));
  scratch_.inner.clear(document);
  scratch_.values.clear();
  push(reading, *container.form);
  if (!document.is_styled()) return {reading};
  std::vector<Reading> readings;
  unfold(readings, reading);
  return readings;
}

void Machine::enter_document(Reading& reading, const Document& document, const Value& root,
                             TextState after) {
  const std::span<const Way> ways(arena_.make(Way{.awaited = &root}), 1);
  reading.frame = arena_.make(Frame{.document = &document, .after = after, .ways = ways});
  reading.text = {};
  reading.phase = Phase::kBeforeValue;
  reading.whitespace = 0;
}

bool Machine::step_token(std::vector<Reading>& readings, Token token, std::string_view text) {
  if (!program_.takes_whole_tokens || text.empty()) {
    step_bytes(readings, token, text);
  } else {
    std::vector<Reading> whole = readings;
    step_bytes(whole, token, {});
    step_bytes(readings, token, text);
    readings.insert(readings.end(), whole.begin(), whole.end());
    drop_twins(readings, 0);
  }
  for (Reading& reading : readings) {
    if (reading.text.parse == nullptr || reading.lexer.spelling.is_partial()) continue;
    reading.text.parse = scratch_.parser.after_token(*reading.text.parse, arena_);
  }
  return !readings.empty();
}

void Machine::step_bytes(std::vector<Reading>& readings, Token token, std::string_view text) {
  for (size_t index = 0; index < std::max<size_t>(text.size(), 1) && !readings.empty(); ++index) {
    step_symbol(readings, text.empty() ? kControl + token : static_cast<uint8_t>(text[index]));
  }
}

bool Machine::step_symbol(std::vector<Reading>& readings, Symbol symbol) {
  const size_t count = readings.size();
  // Nearly always there is one reading, well inside a document, and it can be moved in place.
  const Frame* frame = count == 1 ? readings[0].frame : nullptr;
  if (frame != nullptr && frame->depth > 0 && !frame->form->is_styled()) {
    if (!advance(readings[0], symbol)) readings.clear();
  } else {
    step(readings, 0, count, symbol);
    readings.erase(readings.begin(), readings.begin() + static_cast<ptrdiff_t>(count));
  }
  return !readings.empty();
}

void Machine::step(std::vector<Reading>& readings, size_t first, size_t end, Symbol symbol) {
  const size_t known = readings.size();
  for (size_t index = first; index < end; ++index) step_one(readings, index, symbol);
  if (readings.size() > known + 1) drop_twins(readings, known);
}

void Machine::step_one(std::vector<Reading>& readings, size_t index, Symbol symbol) {
  if (readings[index].is_among_marks()) return step_styled(readings, readings[index], symbol);
  const auto try_last = [&] {
    if (!advance(readings.back(), symbol)) {
      readings.pop_back();
    } else if (readings.back().phase == Phase::kScalar && readings.back().frame->depth == 0) {
      // A number that is a whole document has no delimiter, so it may end after any digit.
      readings.push_back(readings.back());
      if (!end_lexeme(readings.back())) readings.pop_back();
    }
  };
  readings.push_back(readings[index]);
  try_last();
  if (readings[index].phase != Phase::kText || readings[index].lexer.spelling.is_partial()) return;
  const TextState text = readings[index].text;
  if (!text.has_documents()) return;
  text.for_each_edge(kCall, kRule - 1, [&](const Edge& call, Cost /*after*/) {
    const Reading inside = entering(readings[index], call.first);
    if (inside.is_among_marks()) {
      unfold_and_step(readings, inside, symbol);
    } else {
      readings.push_back(inside);
      try_last();
    }
  });
}

// For a reading of text, and the symbol that stands for a document there.
Reading Machine::entering(Reading reading, Symbol call) {
  const Document& document = *program_.documents.at(call - kCall);
  enter_document(reading, document, document.root(), text_after(reading.text, call));
  return reading;
}

void Machine::enter_documents(const Reading& reading, std::vector<Reading>& entered) {
  reading.text.for_each_edge(kCall, kRule - 1, [&](const Edge& call, Cost /*after*/) {
    const Reading inside = entering(reading, call.first);
    inside.is_among_marks() ? unfold(entered, inside) : entered.push_back(inside);
  });
}

void Machine::drop_twins(std::vector<Reading>& readings, size_t first) {
  std::vector<Hash> kept;
  for (size_t index = first; index < readings.size(); ++index) {
    const Hash key = ending_key(readings[index]).add(readings[index].whitespace);
    if (std::ranges::find(kept, key) != kept.end()) continue;
    if (kept.size() == kMaxReadings) {
      has_dropped_readings = true;
      break;
    }
    readings[first + kept.size()] = readings[index];
    kept.push_back(key);
  }
  readings.resize(first + kept.size());
}

// Moves one reading over one symbol of text or JSON. After false, the reading is of no further use.
bool Machine::advance(Reading& reading, Symbol symbol) {
  switch (reading.phase) {
    case Phase::kFree:
      return true;
    case Phase::kDone:
      return false;
    case Phase::kText:
      return advance_text(reading, symbol);
    case Phase::kString:
    case Phase::kKey:
      return advance_string(reading, symbol);
    case Phase::kScalar:
      if (!is_whitespace(symbol) && symbol != ',' && symbol != ']' && symbol != '}') {
        return symbol < 0x80 && reading.lexer.feed(symbol, arena_);
      }
      return reading.frame->depth > 0 && end_lexeme(reading) &&
             advance_between_values(reading, symbol);
    default:
      return advance_between_values(reading, symbol);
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

bool Machine::advance_text(Reading& reading, Symbol symbol) {
  Spelling& spelling = reading.lexer.spelling;
  if (symbol >= kControl ? spelling.is_partial() : !spelling.feed(symbol, false, false))
    return false;
  if (!spelling.is_partial()) {
    reading.text = text_after(reading.text, symbol >= kControl ? symbol : spelling.first());
    return reading.text.exists();
  }
  bool can_go_on = false;
  reading.text.for_each_edge(spelling.first(), spelling.last(),
                             [&](const Edge&, Cost) { can_go_on = true; });
  return can_go_on;
}

bool Machine::advance_between_values(Reading& reading, Symbol symbol) {
  const Frame& frame = *reading.frame;
  if (is_whitespace(symbol)) {
    if (frame.depth == 0 || reading.whitespace >= frame.document->whitespace()) return false;
    ++reading.whitespace;
    return true;
  }
  reading.whitespace = 0;
  const bool may_close = reading.phase == Phase::kOpened || reading.phase == Phase::kAfterValue;
  if (may_close && symbol == (frame.is_object ? '}' : ']')) return close(reading);
  switch (reading.phase) {
    case Phase::kBeforeValue:
      return start_value(reading, symbol);
    case Phase::kBeforeColon:
      reading.phase = Phase::kBeforeValue;
      return symbol == ':';
    case Phase::kAfterValue:
      if (symbol != ',') return false;
      reading.phase = Phase::kBeforeKey;
      return frame.is_object ? can_take_a_key(frame) : start_item(reading);
    default:
      if (!frame.is_object) return start_item(reading) && start_value(reading, symbol);
      return symbol == '"' && start_key(reading);
  }
}

bool Machine::advance_string(Reading& reading, Symbol symbol) {
  if (symbol != '"' || reading.lexer.spelling.is_partial()) return extend(reading, symbol);
  reading.has_left_lexeme = true;
  return reading.phase == Phase::kKey ? end_key(reading) : end_lexeme(reading);
}

bool Machine::extend(Reading& reading, Symbol symbol) {
  Lexer& lexer = reading.lexer;
  if (symbol >= (reading.phase == Phase::kScalar ? 0x80 : 0x100) || lexer.must_end_at(symbol) ||
      !lexer.feed(symbol, arena_))
    return false;
  if (reading.may_repeat && !reading.has_gaps && !lexer.spelling.is_partial()) {
    const Memory::Node* rival = Memory::find(reading.rivals, lexer.spelling.first());
    reading.may_repeat = rival != nullptr;
    reading.rivals = rival == nullptr ? nullptr : rival->next;
    if (rival == nullptr && reading.frame->duties.is_compared) reading.is_novel = true;
  }
  return true;
}

}  // namespace matcher
