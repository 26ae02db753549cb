#include "program/form.h"

namespace matcher {
namespace {

constexpr ByteSet kQuote{{uint64_t{1} << static_cast<uint8_t>('"'), 0, 0, 0}};

Mark taking(Cost bytes) noexcept { return {.cost = bytes}; }

Mark mark_of(std::shared_ptr<Automaton> automaton) {
  require(automaton && automaton->start() != nullptr && !automaton->start()->distance().is_dead(),
          "a mark must be a finished automaton that holds some text");
  const Cost cost = automaton->start()->distance().characters;
  return {std::move(automaton), cost};
}

}  // namespace

const Form kJsonString{
    .opening = taking(1), .closing = taking(1), .has_escapes = true, .closers = kQuote};
const Form kJsonScalar{};
const Form kJsonArray{.opening = taking(1), .closing = taking(1), .next = taking(1)};
// A key's quotes count as parts of the marks around it.
const Form kJsonObject{.opening = taking(1),
                       .closing = taking(1),
                       .first = taking(1),
                       .next = taking(2),
                       .key_end = taking(2),
                       .has_escapes = true,
                       .closers = kQuote};

Form Form::of_marks(std::array<std::shared_ptr<Automaton>, 5> marks, bool has_escapes) {
  auto& [opening, closing, first, next, key_end] = marks;
  Form form{.opening = mark_of(std::move(opening)),
            .closing = mark_of(std::move(closing)),
            .first = mark_of(std::move(first)),
            .next = mark_of(std::move(next)),
            .key_end = mark_of(std::move(key_end)),
            .has_escapes = has_escapes};
  form.closers = bytes_after(*(form.has_keys() ? form.key_end : form.closing).start());
  form.closers_are_final = form.has_keys() || has_escapes;
  return form;
}

ByteSet bytes_after(const Expression& mark) {
  ByteSet bytes;
  for (const Edge& edge : mark.edges().list) {
    bytes.insert(edge.first, std::min<Symbol>(edge.last, UINT8_MAX));
  }
  return bytes;
}

Cost rest_of(const Expression& mark) {
  if (!mark.nullable) return mark.distance().characters;
  Cost best = kDead;
  for (const Edge& edge : mark.edges().list) {
    const Length left = edge.target->distance();
    if (!left.is_dead()) best = std::min(best, Cost{left.characters} + 1);
  }
  return best;
}

}  // namespace matcher
