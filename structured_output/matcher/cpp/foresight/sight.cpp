#include "foresight/sight.h"

#include "machine/ways.h"

namespace matcher {
namespace {

// A longer list of keys is cut, and one of values is treated as a hole.
constexpr size_t kMostOptions = 16;
// The readings past these are other spellings of the same structure, as a rule.
constexpr size_t kMostReadings = 16;

// The byte that ends a key or a string. A line break is the usual one where there is a choice.
char closer_of(const Form& form) {
  uint32_t first = UINT32_MAX;
  form.closers.for_each([&](uint32_t byte) { first = std::min(first, byte); });
  return form.closers.has('\n') ? '\n' : static_cast<char>(first);
}

std::string spelled(const std::u32string& word, const Form& form) {
  std::string text;
  for (const char32_t code : word) append_symbol(text, code);
  // A control token may come next, which is no byte.
  if (form.closers.words != ByteSet().words) text += closer_of(form);
  return text;
}

const Way& first_way(const Frame& frame) {
  const auto found = std::ranges::find(frame.ways, false, &Way::is_check);
  return found == frame.ways.end() ? frame.ways[0] : *found;
}

// One more than the place of the object's last key in the schema's order.
uint32_t next_position(const Frame& frame, const Trail& trail) {
  const bool has_one = first_way(frame).count > 0 && frame.depth < trail.last_keys.size();
  return has_one ? trail.last_keys[frame.depth] + 1 : 0;
}

// It goes by names and not by ids, since a schema is compiled anew for each text that it quotes.
uint64_t place_in(const Frame* frame, const Trail& trail, Phase phase) {
  Hash hash = Hash().add(static_cast<uint32_t>(phase), frame->is_object ? 1 : 0);
  while (frame->depth > 0 && !frame->is_object) frame = frame->parent;
  if (frame->depth == 0) return hash.add(first_way(*frame).awaited->cost).high | 1U;
  const std::vector<std::u32string>& names = first_way(*frame).container->names.words;
  hash.add(names.size()).add(next_position(*frame, trail));
  for (size_t index = 0; index < names.size(); index += 1 + names.size() / 4) {
    hash.add(std::hash<std::u32string>()(names[index]));
  }
  return hash.high | 1U;
}

// That of the punctuation before one more key or item.
Role role_of_more(const Frame& frame, const Trail& trail) {
  const Way& way = first_way(frame);
  if (!frame.is_object) return way.count == 0 ? Role::kRequiredKey : Role::kNextItem;
  const Container& object = *way.container;
  if (way.missing > 0 || way.count == 0) return Role::kRequiredKey;
  if (object.possible.empty()) return Role::kNextItem;
  if (object.members[object.possible.back()].position >= next_position(frame, trail))
    return Role::kNextKey;
  return way.count < object.possible.size() ? Role::kSkippedKey : Role::kRare;
}

class Looker {
 public:
  Looker(Machine& machine, const Trail& trail, Sight& sight)
      : machine_(machine), trail_(trail), sight_(sight) {}

  void at(const Reading& reading, bool leaves_hole) {
    if (reading.phase != Phase::kText) return in_a_document(reading, leaves_hole);
    in_text(reading);
    if (!reading.text.has_documents()) return;
    std::vector<Reading> entered;
    machine_.enter_documents(reading, entered);
    for (const Reading& each : entered) {
      each.phase == Phase::kText ? in_text(each) : in_a_document(each, false);
    }
  }

 private:
  void offer(std::string text, Role role, int rank = 0) {
    const auto same = std::ranges::find(sight_.options, text, &Option::text);
    if (same != sight_.options.end()) {
      same->role = std::min(same->role, role);
      same->rank = std::min(same->rank, rank);
    } else if (sight_.options.size() < 2 * kMostOptions) {
      sight_.options.push_back({std::move(text), role, rank});
    }
  }

  void offer(Symbol symbol, Role role) {
    std::string text;
    append_symbol(text, symbol);
    offer(std::move(text), role);
  }

  void is_in(uint64_t place) { sight_.place = mix(sight_.place, place) | 1U; }

  void in_a_document(const Reading& reading, bool leaves_hole) {
    switch (reading.phase) {
      case Phase::kFree:
        sight_.hole = Hole::kText;
        return;
      case Phase::kDone:
        return offer("", Role::kPlain);
      case Phase::kMark:
        return in_a_mark(reading);
      case Phase::kKey:
      case Phase::kString:
      case Phase::kScalar:
        return in_a_lexeme(reading, leaves_hole);
      default:
        return between_values(reading);
    }
  }

  void in_text(const Reading& reading) {
    if (reading.lexer.spelling.is_partial()) return;
    if (reading.text.is_complete()) offer("", Role::kPlain);
    reading.text.for_each_expression(0, [&](const Expression& state, Cost /*after*/) {
      if (sight_.hole != Hole::kText) along(state, Role::kPlain, Hole::kText);
    });
    // A grammar's state holds the text so far, so no two outputs would share its place.
    if (reading.text.regular != nullptr) is_in(reading.text.regular->id);
  }

  // Characters that lead to the same state are a class, from which the model makes its own text.
  void along(const Expression& state, Role role, Hole hole) {
    const std::span<const Edge> edges = state.edges().list;
    const auto is_a_class = [&](const Edge& edge) {
      const auto is_twin = [&](const Edge& other) {
        return &other != &edge && other.target == edge.target && !is_whitespace(other.first);
      };
      return edge.first != edge.last || std::ranges::any_of(edges, is_twin);
    };
    if (edges.size() > 2 * kMostOptions) {
      sight_.hole = hole;
      return;
    }
    for (const Edge& edge : edges) {
      if (edge.first >= kCall || !is_live(edge.target)) continue;
      if (edge.first <= '\r' && edge.last <= '\r' && is_whitespace(edge.first)) {
        if (edge.first <= '\n' && edge.last >= '\n') offer('\n', role_of_blank('\n', state, role));
      } else if (edge.first == ' ' && edge.last == ' ') {
        offer(' ', role_of_blank(' ', state, role));
      } else if (is_a_class(edge)) {
        const bool is_digit = edge.first >= '0' && edge.last <= '9' && hole == Hole::kText;
        sight_.hole = std::max(sight_.hole, is_digit ? Hole::kNumber : hole);
      } else {
        offer(edge.first, role);
      }
    }
  }

  [[nodiscard]] Role role_of_blank(Symbol blank, const Expression& state, Role role) const {
    const Edges& edges = state.edges();
    if (edges.list.size() == 1 && !state.nullable) return role;
    if (!trail_.blanks.empty()) return Role::kRare;
    if (edges.target(' ') == nullptr || edges.target('\n') == nullptr) return Role::kBlank;
    const char last = trail_.last_byte;
    const bool is_usual = blank == ' ' ? last == ',' || last == ':' : last == '>';
    return is_usual ? Role::kBlank : Role::kRare;
  }

  void in_a_mark(const Reading& reading) {
    const Phase next = reading.resumed_phase;
    const Frame* frame = reading.frame;
    Role role = Role::kPlain;
    if (frame != nullptr && frame->depth > 0 &&
        (next == Phase::kKey || (next == Phase::kBeforeValue && !frame->is_object))) {
      role = role_of_more(*frame, trail_);
      if (role != Role::kRequiredKey) is_in(place_in(frame, trail_, Phase::kAfterValue));
    }
    is_in(reading.mark->id);
    along(*reading.mark, role, Hole::kString);
  }

  void in_a_lexeme(const Reading& reading, bool leaves_hole) {
    const Lexer& lexer = reading.lexer;
    const bool is_scalar = reading.phase == Phase::kScalar;
    sight_.typed = lexer.bytes;
    for (const Candidate& each : lexer.candidates) {
      if (each.state == nullptr) {
        words_of(reading, each);
      } else if (each.state->nullable && (leaves_hole || each.state->edges().list.empty())) {
        sight_.typed = 0;
        end_of(reading);
      } else if (!leaves_hole && !lexer.spelling.is_partial()) {
        in_a_pattern(*each.state, is_scalar);
      }
    }
    // Listed keys are far likelier than made-up ones.
    if (reading.phase == Phase::kKey && !sight_.options.empty()) sight_.hole = Hole::kNone;
  }

  void in_a_pattern(const Expression& state, bool is_scalar) {
    const std::span<const Edge> edges = state.edges().list;
    const auto is_letter = [&](const Edge& edge) { return is_scalar && edge.first >= 'A'; };
    const bool is_forced = edges.size() == 1 && edges[0].first == edges[0].last;
    if (state.nullable || !(is_forced || std::ranges::all_of(edges, is_letter))) {
      sight_.hole = is_scalar ? Hole::kNumber : Hole::kString;
      return;
    }
    sight_.typed = 0;
    for (const Edge& edge : edges) offer(edge.first, role_of_constant(edge.first));
  }

  static Role role_of_constant(Symbol first) {
    if (first == 'f' || first == 'F') return Role::kSkippedKey;
    return first == 'n' || first == 'N' ? Role::kRare : Role::kPlain;
  }

  void words_of(const Reading& reading, const Candidate& words) {
    const Form& form = *reading.lexer.form;
    is_in(place_in(reading.frame, trail_, reading.phase));
    if (reading.phase != Phase::kKey || words.extra != Candidate::kNamed) {
      if (words.end - words.first > kMostOptions) {
        sight_.hole = Hole::kString;
        return;
      }
      for (uint32_t word = words.first; word < words.end; ++word) {
        if (words.allows(word)) offer(spelled(words.lexeme->words[word], form), Role::kPlain);
      }
      return;
    }
    // In the schema's order, from the last key on.
    const Container& object = *reading.frame->ways[words.owner].container;
    const uint32_t next = next_position(*reading.frame, trail_);
    const auto position = [&](uint32_t word) { return object.members[word].position; };
    const auto later = std::ranges::lower_bound(object.possible, next, {}, position);
    const auto start = static_cast<size_t>(later - object.possible.begin());
    const size_t count = object.possible.size();
    int rank = 0;
    for (size_t step = 0; step < count && sight_.options.size() < kMostOptions; ++step) {
      const uint32_t word = object.possible[(start + step) % count];
      if (word < words.first || word >= words.end || !words.allows(word)) continue;
      const Role optional = position(word) >= next ? Role::kLaterKey : Role::kSkippedKey;
      offer(spelled(words.lexeme->words[word], form),
            object.members[word].required ? Role::kRequiredKey : optional, rank++);
    }
  }

  void end_of(const Reading& reading) {
    const Form& form = *reading.lexer.form;
    const Frame& frame = *reading.frame;
    if (reading.is_in_string() && form.closers.words != ByteSet().words) {
      offer(std::string(1, closer_of(form)), Role::kPlain);
    } else if (!form.is_styled()) {
      frame.depth > 0 ? after_a_value(reading) : offer("", Role::kPlain);
    } else if (const Mark& mark = reading.phase == Phase::kKey ? form.key_end : form.closing;
               !mark.may_be_empty() || frame.depth == 0) {
      along(*mark.start(), Role::kPlain, Hole::kNone);
    } else {
      is_in(place_in(&frame, trail_, Phase::kAfterValue));
      along(*frame.form->next.start(), role_of_more(frame, trail_), Hole::kNone);
      if (can_close(first_way(frame)))
        along(*frame.form->closing.start(), Role::kPlain, Hole::kNone);
    }
  }

  // The whitespace that is still to come at a place of JSON.
  [[nodiscard]] std::string blanks_at(const Reading& reading, Layout::Place place) const {
    const Frame& frame = *reading.frame;
    if (place == Layout::kPlaces || frame.document->whitespace() == 0) return {};
    const uint32_t depth = frame.depth - (place >= Layout::kBeforeBrace ? 1 : 0);
    const std::string usual = trail_.blanks.starts_with('\n') ? trail_.layout.new_line(depth)
                                                              : trail_.layout.at(place, depth);
    return usual.starts_with(trail_.blanks) ? usual.substr(trail_.blanks.size()) : std::string();
  }

  void between_values(const Reading& reading) {
    const Frame& frame = *reading.frame;
    if (reading.phase == Phase::kAfterValue) return after_a_value(reading);
    if (reading.phase == Phase::kBeforeColon) return offer(':', Role::kPlain);
    const std::string blanks = blanks_at(reading, blank_place(reading, '"'));
    is_in(place_in(&frame, trail_, reading.phase));
    const bool is_opened = reading.phase == Phase::kOpened;
    if (is_opened && can_close(first_way(frame))) offer(frame.is_object ? '}' : ']', Role::kRare);
    if (frame.is_object && reading.phase != Phase::kBeforeValue) {
      const Container& object = *first_way(frame).container;
      if (!object.possible.empty() || object.has_extras) offer(blanks + '"', Role::kPlain);
      return;
    }
    for (const Way& way : frame.ways) {
      if (way.is_check) continue;
      if (!is_opened) {
        starts_of(*way.awaited, blanks);
        continue;
      }
      for (const ArrayState::Step& step : way.container->states[way.position].steps) {
        starts_of(*step.value, blanks);
      }
    }
  }

  // A number's option is its whitespace, if it has any. It is a hole after that.
  void starts_of(const Value& value, const std::string& blanks) {
    if (!value.strings.empty()) offer(blanks + '"', Role::kPlain);
    for (const Container* each : value.containers) {
      offer(blanks + (each->is_object ? '{' : '['),
            each->possible.empty() ? Role::kPlain : Role::kRequiredKey);
    }
    for (const Lexeme* scalar : value.scalars) {
      for (const Edge& edge : scalar->pattern->start()->edges().list) {
        if (edge.first >= 'a') {
          offer(blanks + static_cast<char>(edge.first), role_of_constant(edge.first));
        } else if (blanks.empty()) {
          sight_.hole = Hole::kNumber;
        } else {
          offer(blanks, Role::kPlain);
        }
      }
    }
  }

  void after_a_value(const Reading& reading) {
    const Frame& frame = *reading.frame;
    const Way& way = first_way(frame);
    is_in(place_in(&frame, trail_, Phase::kAfterValue));
    const Container& container = *way.container;
    const bool has_room =
        way.count < container.most &&
        (frame.is_object ? container.has_extras || way.count < container.possible.size()
                         : !container.states[way.position].steps.empty());
    if (has_room && (trail_.blanks.empty() || !can_close(way)))
      offer(',', role_of_more(frame, trail_));
    if (!std::ranges::any_of(frame.ways, can_close)) return;
    const char bracket = frame.is_object ? '}' : ']';
    offer(blanks_at(reading, frame.is_object ? Layout::kBeforeBrace : Layout::kBeforeBracket) +
              bracket,
          Role::kPlain);
  }

  Machine& machine_;
  const Trail& trail_;
  Sight& sight_;
};

}  // namespace

void append_symbol(std::string& text, Symbol symbol) {
  const bool is_control = symbol >= kControl;
  const uint32_t code = is_control ? symbol - kControl : symbol;
  const uint32_t bits = is_control ? 7 : 6;
  text += is_control ? kControlByte : static_cast<char>(first_byte_of(code));
  for (uint32_t left = is_control ? 3 : width(code, false) - 1; left > 0; --left) {
    text += static_cast<char>(0x80U | (code >> (bits * (left - 1)) & ((1U << bits) - 1)));
  }
}

void look(Machine& machine, std::span<const Reading> readings, const Trail& trail, bool leaves_hole,
          Sight& sight) {
  sight.place = sight.typed = 0;
  sight.options.clear();
  sight.hole = Hole::kNone;
  Looker looker(machine, trail, sight);
  // Options that are whole words cannot be told apart from single bytes, so the words go first.
  const auto has_words = [](const Reading& each) {
    return each.is_in_string() && each.lexer.has_words();
  };
  const bool wants_words = std::ranges::all_of(readings, has_words) || readings.size() == 1 ||
                           (std::ranges::any_of(readings, has_words) &&
                            std::ranges::none_of(readings, [](const Reading& each) {
                              return each.phase == Phase::kMark;
                            }));
  for (const Reading& reading : readings.first(std::min(readings.size(), kMostReadings))) {
    if (readings.size() == 1 || has_words(reading) == wants_words) looker.at(reading, leaves_hole);
  }
  const auto is_text = [](const Reading& each) { return each.phase == Phase::kText; };
  if (sight.hole != Hole::kNone || (!trail.learns_text && std::ranges::any_of(readings, is_text)))
    sight.place = 0;
}

std::optional<Word> word_ended_by(const Reading& reading, Symbol symbol, Trail& trail) {
  const Lexer& lexer = reading.lexer;
  if (!reading.is_in_string() || (symbol < kControl && !lexer.may_end_at(symbol))) return {};
  const auto found = std::ranges::find_if(lexer.candidates, [&](const Candidate& each) {
    return each.state == nullptr && lexer.is_whole(each);
  });
  if (found == lexer.candidates.end()) return {};
  const Frame& frame = *reading.frame;
  Word word{mix(0, place_in(&frame, trail, reading.phase)) | 1U,
            spelled(found->lexeme->words[found->first], *lexer.form)};
  if (reading.phase == Phase::kKey && found->extra == Candidate::kNamed) {
    trail.last_keys.resize(std::max<size_t>(trail.last_keys.size(), frame.depth + 1));
    trail.last_keys[frame.depth] =
        frame.ways[found->owner].container->members[found->first].position;
  }
  return word;
}

Layout::Place blank_place(const Reading& reading, Symbol symbol) {
  const Frame* frame = reading.frame;
  if (frame == nullptr || frame->depth == 0 || reading.is_among_marks()) return Layout::kPlaces;
  const bool closes = symbol == '}' || symbol == ']';
  switch (reading.phase) {
    case Phase::kOpened:
      return closes             ? Layout::kPlaces
             : frame->is_object ? Layout::kAfterBrace
                                : Layout::kAfterBracket;
    case Phase::kBeforeKey:
      return Layout::kBetweenMembers;
    case Phase::kBeforeValue:
      return frame->is_object ? Layout::kAfterColon : Layout::kBetweenItems;
    case Phase::kScalar:
    case Phase::kAfterValue:
      return !closes            ? Layout::kPlaces
             : frame->is_object ? Layout::kBeforeBrace
                                : Layout::kBeforeBracket;
    default:
      return Layout::kPlaces;
  }
}

}  // namespace matcher
