// The transition function of a document whose punctuation is given as marks.
//
// Which value or part comes next is decided before its mark is read, with a thread for each choice.
// So between two steps a thread is in a mark, a string, a key or a scalar, and nowhere else.
#include "machine/machine.h"

namespace matcher {
namespace {

// `thread` is as it will be after the mark.
Thread before(const Mark& mark, Thread thread) {
  thread.mark = mark.start();
  thread.resumed_phase = std::exchange(thread.phase, Phase::kMark);
  return thread;
}

}  // namespace

void Machine::step_marked(std::vector<Thread>& threads, Thread thread, Symbol symbol) {
  if (thread.phase == Phase::kMark) return step_mark(threads, thread, symbol);
  const Form& form = *thread.lexer.form;
  const bool may_end = thread.phase == Phase::kScalar || symbol >= kControl
                           ? !thread.lexer.spelling.is_partial()
                           : thread.lexer.may_end_at(symbol);
  // The reading in which the text goes on comes first. Walks count on that.
  if (!thread.must_leave) {
    threads.push_back(thread);
    if (!extend(threads.back(), symbol)) threads.pop_back();
  }
  if (!may_end) return;
  const bool is_key = thread.phase == Phase::kKey;
  const Mark& mark = is_key ? form.key_end : form.closing;
  if (!mark.may_be_empty() && mark.start()->edges().target(symbol) == nullptr) return;
  thread.has_left_lexeme = true;
  thread.must_leave = false;
  if (is_key ? end_key(thread) : end_lexeme(thread)) {
    unfold_and_step(threads, before(mark, thread), symbol);
  }
}

void Machine::step_mark(std::vector<Thread>& threads, Thread thread, Symbol symbol) {
  thread.mark = thread.mark->edges().target(symbol);
  if (thread.mark == nullptr || thread.mark->distance().is_dead()) return;
  thread.mark->nullable ? unfold(threads, thread) : threads.push_back(thread);
}

// For a thread whose next symbol must be part of a mark.
void Machine::unfold_and_step(std::vector<Thread>& threads, const Thread& thread, Symbol symbol) {
  const size_t first = threads.size();
  unfold(threads, thread);
  const size_t end = threads.size();
  for (size_t index = first; index < end; ++index) {
    if (threads[index].phase == Phase::kMark) step_mark(threads, threads[index], symbol);
  }
  threads.erase(threads.begin() + static_cast<ptrdiff_t>(first),
                threads.begin() + static_cast<ptrdiff_t>(end));
}

// Appends the threads that `start` leads to without any symbol.
void Machine::unfold(std::vector<Thread>& threads, const Thread& start) {
  const size_t limit = threads.size() + kMaxThreads;
  std::vector<Thread>& waiting = scratch_.unfolding;
  waiting.assign(1, start);
  while (!waiting.empty() && threads.size() < limit) {
    const Thread thread = waiting.back();
    waiting.pop_back();
    if (thread.phase == Phase::kBeforeValue) {
      choose_a_value(waiting, thread);
    } else if (thread.phase == Phase::kOpened || thread.phase == Phase::kAfterValue) {
      choose_a_part(waiting, thread);
    } else if (thread.phase != Phase::kMark) {
      threads.push_back(thread);
    } else {
      if (rest_of(*thread.mark) < kDead) threads.push_back(thread);
      if (thread.mark->nullable) waiting.push_back(thread.resumed());
    }
  }
}

// Adds a thread for each form that the awaited value may have.
void Machine::choose_a_value(std::vector<Thread>& waiting, const Thread& thread) {
  std::vector<std::pair<const Form*, Phase>>& choices = scratch_.forms;
  choices.clear();
  const auto offer = [&](const Form* form, Phase phase) {
    if (std::ranges::find(choices, std::pair(form, phase)) == choices.end())
      choices.emplace_back(form, phase);
  };
  list_awaited(*thread.frame);
  for (const Value* value : scratch_.values) {
    for (const Lexeme* lexeme : value->strings) offer(lexeme->form, Phase::kString);
    for (const Lexeme* lexeme : value->scalars) offer(lexeme->form, Phase::kScalar);
    for (const Container* container : value->containers) offer(container->form, Phase::kOpened);
  }
  for (const auto& [form, phase] : choices) {
    Thread next = thread;
    if (phase == Phase::kOpened ? open(next, *form) : start_text(next, phase, *form)) {
      waiting.push_back(before(form->opening, next));
    }
  }
}

// Adds the thread that closes the array or the object, and the one that goes on with it.
void Machine::choose_a_part(std::vector<Thread>& waiting, const Thread& thread) {
  const Frame& frame = *thread.frame;
  if (Thread next = thread; close(next)) waiting.push_back(before(frame.form->closing, next));
  Thread next = thread;
  if (frame.form->has_keys() ? can_take_a_key(frame) && start_key(next) : start_item(next)) {
    const bool is_first = thread.phase == Phase::kOpened;
    waiting.push_back(before(is_first ? frame.form->first : frame.form->next, next));
  }
}

}  // namespace matcher
