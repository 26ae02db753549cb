// The transition function of a document whose punctuation is given as marks.
//
// Which value or part comes next is decided before its mark is read, with a reading for each
// choice. So between two steps a reading is in a mark, a string, a key or a scalar, and nowhere
// else.
#include "machine/machine.h"

namespace matcher {
namespace {

// `reading` is as it will be after the mark.
Reading before(const Mark& mark, Reading reading) {
  reading.mark = mark.start();
  reading.resumed_phase = std::exchange(reading.phase, Phase::kMark);
  return reading;
}

}  // namespace

void Machine::step_styled(std::vector<Reading>& readings, Reading reading, Symbol symbol) {
  if (reading.phase == Phase::kMark) return step_mark(readings, reading, symbol);
  const Form& form = *reading.lexer.form;
  const bool may_end = reading.phase == Phase::kScalar || symbol >= kControl
                           ? !reading.lexer.spelling.is_partial()
                           : reading.lexer.may_end_at(symbol);
  // The reading in which the text goes on comes first. Walks count on that.
  if (!reading.must_leave) {
    readings.push_back(reading);
    if (!extend(readings.back(), symbol)) readings.pop_back();
  }
  if (!may_end) return;
  const bool is_key = reading.phase == Phase::kKey;
  const Mark& mark = is_key ? form.key_end : form.closing;
  if (!mark.may_be_empty() && mark.start()->edges().target(symbol) == nullptr) return;
  reading.has_left_lexeme = true;
  reading.must_leave = false;
  if (is_key ? end_key(reading) : end_lexeme(reading)) {
    unfold_and_step(readings, before(mark, reading), symbol);
  }
}

void Machine::step_mark(std::vector<Reading>& readings, Reading reading, Symbol symbol) {
  reading.mark = reading.mark->edges().target(symbol);
  if (reading.mark == nullptr || reading.mark->distance().is_dead()) return;
  reading.mark->nullable ? unfold(readings, reading) : readings.push_back(reading);
}

// For a reading whose next symbol must be part of a mark.
void Machine::unfold_and_step(std::vector<Reading>& readings, const Reading& reading,
                              Symbol symbol) {
  const size_t first = readings.size();
  unfold(readings, reading);
  const size_t end = readings.size();
  for (size_t index = first; index < end; ++index) {
    if (readings[index].phase == Phase::kMark) step_mark(readings, readings[index], symbol);
  }
  readings.erase(readings.begin() + static_cast<ptrdiff_t>(first),
                 readings.begin() + static_cast<ptrdiff_t>(end));
}

// Appends the readings that `start` leads to without any symbol.
void Machine::unfold(std::vector<Reading>& readings, const Reading& start) {
  const size_t limit = readings.size() + kMaxReadings;
  std::vector<Reading>& waiting = scratch_.unfolding;
  waiting.assign(1, start);
  while (!waiting.empty() && readings.size() < limit) {
    const Reading reading = waiting.back();
    waiting.pop_back();
    if (reading.phase == Phase::kBeforeValue) {
      choose_a_value(waiting, reading);
    } else if (reading.phase == Phase::kOpened || reading.phase == Phase::kAfterValue) {
      choose_a_part(waiting, reading);
    } else if (reading.phase != Phase::kMark) {
      readings.push_back(reading);
    } else {
      if (rest_of(*reading.mark) < kDead) readings.push_back(reading);
      if (reading.mark->nullable) waiting.push_back(reading.resumed());
    }
  }
  has_dropped_readings = has_dropped_readings || !waiting.empty();
}

// Adds a reading for each form that the awaited value may have.
void Machine::choose_a_value(std::vector<Reading>& waiting, const Reading& reading) {
  std::vector<std::pair<const Form*, Phase>>& choices = scratch_.forms;
  choices.clear();
  const auto offer = [&](const Form* form, Phase phase) {
    if (std::ranges::find(choices, std::pair(form, phase)) == choices.end())
      choices.emplace_back(form, phase);
  };
  list_awaited(*reading.frame);
  for (const Value* value : scratch_.values) {
    for (const Lexeme* lexeme : value->strings) offer(lexeme->form, Phase::kString);
    for (const Lexeme* lexeme : value->scalars) offer(lexeme->form, Phase::kScalar);
    for (const Container* container : value->containers) offer(container->form, Phase::kOpened);
  }
  for (const auto& [form, phase] : choices) {
    Reading next = reading;
    if (phase == Phase::kOpened ? open(next, *form) : start_text(next, phase, *form)) {
      waiting.push_back(before(form->opening, next));
    }
  }
}

// Adds the reading that closes the array or the object, and the one that goes on with it.
void Machine::choose_a_part(std::vector<Reading>& waiting, const Reading& reading) {
  const Frame& frame = *reading.frame;
  if (Reading next = reading; close(next)) waiting.push_back(before(frame.form->closing, next));
  Reading next = reading;
  if (frame.form->has_keys() ? can_take_a_key(frame) && start_key(next) : start_item(next)) {
    const bool is_first = reading.phase == Phase::kOpened;
    waiting.push_back(before(is_first ? frame.form->first : frame.form->next, next));
  }
}

}  // namespace matcher
