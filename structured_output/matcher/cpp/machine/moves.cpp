#include "machine/moves.h"

namespace matcher {
namespace {

constexpr std::string_view kDelimiters = ",]}";
constexpr std::string_view kEscapeBytes = "\"\\bfnrtu0123456789acde";

bool has_escapes(const Reading& reading) {
  return reading.is_in_string() && reading.lexer.form->has_escapes;
}

// The next byte of a character, unless an escape is under way.
uint32_t next_byte(const Reading& reading, uint32_t code) {
  if (reading.lexer.spelling.is_partial()) return reading.lexer.spelling.next_byte_of(code);
  return code < 0x80 && has_escapes(reading) && width(code, true) > 1 ? '\\' : first_byte_of(code);
}

void insert_words(ByteSet& bytes, const Reading& reading, bool allowed_only) {
  for (const Candidate& candidate : reading.lexer.candidates) {
    for (uint32_t index = candidate.first; index < candidate.end; ++index) {
      const std::u32string& word = candidate.lexeme->words[index];
      if (word.size() > reading.lexer.characters && (!allowed_only || candidate.allows(index))) {
        bytes.insert(next_byte(reading, word[reading.lexer.characters]));
      }
    }
  }
}

void insert_edges(ByteSet& bytes, const Edges& edges) {
  bytes.words[0] |= edges.ascii_bits[0];
  bytes.words[1] |= edges.ascii_bits[1];
  if (!edges.list.empty() && edges.list.back().last >= 0x80) bytes.words[3] = UINT64_MAX;
}

// The bytes between values, and those that end a string or a scalar.
ByteSet punctuation(const Reading& reading) {
  ByteSet bytes;
  if (reading.frame == nullptr) {
    if (!reading.text.exists() || !reading.text.has_documents()) return bytes;
    reading.text.for_each_expression(kCall, [&](const Expression& state, Cost /*after*/) {
      bytes = state.automaton->call_starts();
    });
    return bytes;
  }
  const Frame& frame = *reading.frame;
  if (reading.is_in_string()) return reading.lexer.form->closers;
  if (frame.document->is_styled()) return frame.document->starts();
  if (reading.phase == Phase::kScalar || reading.phase == Phase::kAfterValue) {
    bytes.insert_all(kDelimiters);
  } else if (reading.phase == Phase::kBeforeColon) {
    bytes.insert(':');
  } else if (reading.phase == Phase::kBeforeValue || !frame.is_object) {
    bytes = frame.document->starts();
    bytes.insert(']');
  } else {
    bytes.insert_all("\"}");
  }
  return bytes;
}

// The bytes that bring a mark one nearer to its end.
ByteSet shortest_ways(const Expression& mark) {
  ByteSet bytes;
  const Cost rest = rest_of(mark);
  for (const Edge& edge : mark.edges().list) {
    if (edge.first <= UINT8_MAX && edge.target->distance().characters < rest)
      bytes.insert(edge.first);
  }
  return bytes;
}

// Which of the characters that a pattern treats alike are worth trying.
enum class Examples : uint8_t {
  kOne,
  // Also one with which no earlier string goes on. Where there is none, all of them.
  kOneThatIsNew,
  kAll,
};

// Of the ASCII characters from `first` to `last` that pass `test`, the best that has no escape.
template <class Test>
std::optional<uint32_t> best_plain(const Reading& reading, Symbol first, Symbol last,
                                   std::span<const uint8_t, 256> ranks, Test test) {
  std::optional<uint32_t> best;
  for (Symbol code = first; code <= std::min(last, 0x7FU); ++code) {
    const bool is_better = !best || ranks[code] < ranks[*best];
    if (is_better && next_byte(reading, code) == code && test(code)) best = code;
  }
  return best;
}

void insert_examples(ByteSet& bytes, const Reading& reading, const Expression& state,
                     std::span<const uint8_t, 256> ranks, Examples examples) {
  const Spelling& spelling = reading.lexer.spelling;
  const Symbol first = spelling.is_partial() ? spelling.first() : 0;
  const Symbol last = spelling.is_partial() ? spelling.last() : kControl - 1;
  const auto is_new = [&](Symbol code) { return Memory::find(reading.rivals, code) == nullptr; };
  const Expression* previous = nullptr;
  const Expression* reached_anew = nullptr;
  for (const Edge& edge : state.edges().from(first)) {
    if (edge.first > last) break;
    const Symbol low = std::max(edge.first, first);
    const Symbol high = std::min(edge.last, last);
    if (examples == Examples::kOneThatIsNew) {
      if (const auto fresh = best_plain(reading, low, high, ranks, is_new)) {
        bytes.insert(*fresh);
        reached_anew = edge.target;
      }
    }
    if (examples != Examples::kOne && edge.target != reached_anew) {
      for (Symbol code = low; code <= std::min(high, 0x7FU); ++code)
        bytes.insert(next_byte(reading, code));
      if (high >= 0x80)
        bytes.insert(next_byte(reading, std::max(low, 0x80U)), next_byte(reading, high));
    }
    // Where patterns overlap, each overlap starts at the start of some edge. Of edges that start at
    // 0, the shortest is the overlap, and gives its own example.
    if (low > 0 && low < 0x80 && reading.lexer.candidates.size() > 1)
      bytes.insert(next_byte(reading, low));
    if (low < 0x80 || edge.target != previous) {
      const auto best = best_plain(reading, low, high, ranks, [](Symbol) { return true; });
      bytes.insert(best.value_or(next_byte(reading, low)));
    }
    previous = edge.target;
  }
}

Examples examples_for(const Reading& reading, const Candidate& candidate) {
  const Lexer& lexer = reading.lexer;
  // To reach a multiple, any digit may be the one. And one example of a class could spell a
  // member's name, which an extra cannot have.
  if (candidate.lexeme->multiples || (candidate.state->longest < 4 && lexer.has_words()))
    return Examples::kAll;
  const bool must_differ = (reading.may_repeat && reading.phase == Phase::kKey) ||
                           (reading.frame->duties.must_differ && !reading.is_novel);
  if (!must_differ) return Examples::kOne;
  const auto is_alike = [&](const Candidate& other) {
    return other.state == nullptr || other.state == candidate.state || other.is_free();
  };
  const bool knows_its_rivals =
      reading.may_repeat && !reading.has_gaps && !lexer.spelling.is_partial();
  return knows_its_rivals && std::ranges::all_of(lexer.candidates, is_alike)
             ? Examples::kOneThatIsNew
             : Examples::kAll;
}

}  // namespace

ByteSet possible_bytes(const Reading& reading) {
  if (reading.phase == Phase::kMark) return bytes_after(*reading.mark);
  if (reading.phase == Phase::kFree || reading.lexer.spelling.is_escape()) return ByteSet::all();
  if (reading.lexer.spelling.is_partial()) return {{0, 0, UINT64_MAX, 0}};
  ByteSet bytes = punctuation(reading);
  if (reading.text.regular != nullptr) insert_edges(bytes, reading.text.regular->edges());
  if (reading.text.parse != nullptr) {
    for (const Head& each : reading.text.parse->heads) bytes.insert(each.set->bytes);
  }
  if (reading.frame == nullptr) return bytes;
  bytes.insert_all(reading.is_in_string() ? "\\" : " \t\n\r");
  insert_words(bytes, reading, false);
  for (const Candidate& candidate : reading.lexer.candidates) {
    if (candidate.state != nullptr) insert_edges(bytes, candidate.state->edges());
  }
  return bytes;
}

std::optional<const Memory::Node*> rivals_of(const Reading& reading) {
  if (reading.may_repeat) return reading.rivals;
  if (reading.is_in_string()) return std::nullopt;
  if (reading.phase != Phase::kScalar) return nullptr;
  if (reading.lexer.text == nullptr) return reading.memory.root;
  const Memory::Node* last = reading.memory.follow(codes_of(reading.lexer.text));
  return last == nullptr ? std::nullopt : std::optional(last->next);
}

ByteSet word_bytes(const Reading& reading) {
  if (reading.lexer.spelling.is_escape()) return ByteSet::all();
  ByteSet bytes = punctuation(reading);
  insert_words(bytes, reading, false);
  return bytes;
}

void list_moves(const Reading& reading, std::span<const uint8_t, 256> ranks,
                std::vector<Symbol>& moves) {
  moves.clear();
  ByteSet bytes =
      reading.phase == Phase::kMark ? shortest_ways(*reading.mark) : punctuation(reading);
  if (reading.lexer.spelling.is_escape()) {
    bytes.insert_all(kEscapeBytes);
  } else if (reading.phase == Phase::kText) {
    reading.text.for_each_expression(0, [&](const Expression& state, Cost after) {
      const bool is_cheapest = add(state.distance().bytes, after) <= reading.text.cost();
      if (is_cheapest || reading.lexer.spelling.is_partial())
        insert_examples(bytes, reading, state, ranks, Examples::kOne);
    });
  } else if (reading.frame != nullptr && reading.phase != Phase::kMark) {
    insert_words(bytes, reading, true);
    for (const Candidate& each : reading.lexer.candidates) {
      if (each.state != nullptr)
        insert_examples(bytes, reading, *each.state, ranks, examples_for(reading, each));
    }
    if (reading.frame->duties.must_repeat) {
      Memory::for_each_character(rivals_of(reading).value_or(nullptr),
                                 [&](uint32_t code) { bytes.insert(next_byte(reading, code)); });
    }
  }
  bytes.for_each([&](uint32_t byte) { moves.push_back(byte); });
  if (moves.size() > 1) std::ranges::sort(moves, {}, [&](Symbol byte) { return ranks[byte]; });
}

}  // namespace matcher
