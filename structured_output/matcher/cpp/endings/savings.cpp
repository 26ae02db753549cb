#include "endings/savings.h"

#include <numeric>
#include <unordered_map>

#include "endings/speller.h"

namespace matcher {
namespace {

using Text = std::vector<Symbol>;

// No more of one text is spelled. Its rest counts as a token for each byte.
constexpr size_t kLongestSpelled = 256;

// The start that all the shortest texts of a mark or a pattern share, as far as it is plain ASCII
// or control tokens.
Text sure_start_of(const Expression* state) {
  Text text;
  while (!state->nullable && text.size() < kLongestSpelled) {
    const auto is_nearer = [&](const Edge& edge) {
      return is_live(edge.target) && edge.target->distance().bytes < state->distance().bytes;
    };
    const auto& edges = state->edges().list;
    const auto edge = std::ranges::find_if(edges, is_nearer);
    if (std::ranges::count_if(edges, is_nearer) != 1 || edge->first != edge->last ||
        width(edge->first, false) > 1)
      break;
    text.push_back(edge->first);
    state = edge->target;
  }
  return text;
}

class SavingsCounter {
 public:
  explicit SavingsCounter(const Vocabulary& vocabulary) : speller_(vocabulary, {}, nullptr) {}

  // The values in its required members must have been counted.
  void count(Container& container) {
    container.required_saving = container.key_saving = 0;
    // Where a search is needed, the shortest values may not do.
    if (container.needs_search || container.proven_cost > 0 || container.cost >= kHuge) return;
    const Form& form = *container.form;
    for (const uint32_t index : container.required) {
      Member& member = container.members[index];
      const Cost key = of_mark(form.next, ",\"") +
                       of_word({}, container.names.words[index], text_of(form.key_end, "\":"));
      member.saving = key + member.value->saving;
      container.required_saving += member.saving;
      container.key_saving = std::max(container.key_saving, key);
    }
  }

  // It is the least saving of all the alternatives that are as short as any.
  void count(Value& value) {
    Cost least = kDead;
    for (const auto* lexemes : {&value.strings, &value.scalars}) {
      for (const Lexeme* lexeme : *lexemes) {
        if (add(lexeme->cost, lexeme->form->around()) != value.cost) continue;
        least = std::min(least, of_lexeme(*lexeme, lexemes == &value.strings ? "\"" : ""));
      }
    }
    for (Container* container : value.containers) {
      if (container->cost != value.cost) continue;
      count(*container);
      const Cost first = container->required_saving > 0 ? of_mark(container->form->next, ",\"") : 0;
      least = std::min(least, container->required_saving - first);
    }
    value.saving = least < kDead ? least : 0;
  }

  // An upper bound, as a character with an escape ends the count.
  Cost tokens_of(const Lexeme& list, size_t word) {
    return list.word_bytes[word] - of_word({}, list.words[word], {});
  }

 private:
  static Text text_of(const Mark& mark, std::string_view in_json) {
    return mark.automaton ? sure_start_of(mark.start()) : Text(in_json.begin(), in_json.end());
  }

  Cost of_text(std::span<const Symbol> text) {
    const ArenaScope scope(arena_);
    const Ending* ending = speller_.spell(text, arena_);
    return std::max<Cost>(Cost{ending->bytes} - ending->tokens, 0);
  }

  Cost of_mark(const Mark& mark, std::string_view in_json) {
    const auto [known, is_new] = marks_.try_emplace(&mark);
    if (is_new) known->second = of_text(text_of(mark, in_json));
    return known->second;
  }

  // A character that may take an escape or several bytes ends the count.
  Cost of_word(Text text, const std::u32string& word, const Text& after) {
    for (const char32_t code : word) {
      if (width(code, true) > 1 || code == '\'' || text.size() == kLongestSpelled)
        return of_text(text);
      text.push_back(code);
    }
    text.insert(text.end(), after.begin(), after.end());
    return of_text(text);
  }

  Cost of_lexeme(const Lexeme& lexeme, std::string_view quote) {
    const Form& form = *lexeme.form;
    const Cost opening = of_mark(form.opening, "");
    const Text before = form.is_styled() ? Text() : text_of(form.opening, quote);
    const Text after = text_of(form.closing, quote);
    if (lexeme.pattern && lexeme.cost > 0) {
      const Text start = lexeme.multiples ? Text() : sure_start_of(lexeme.pattern->start());
      return opening + of_word({}, {start.begin(), start.end()}, {}) + of_text(after);
    }
    Cost least = lexeme.pattern ? of_word(before, {}, after) : kDead;
    for (size_t index = 0; index < lexeme.words.size() && least > 0; ++index) {
      if (lexeme.word_bytes[index] == lexeme.cost)
        least = std::min(least, of_word(before, lexeme.words[index], after));
    }
    return opening + least;
  }

  Speller speller_;
  Arena arena_;
  std::unordered_map<const Mark*, Cost> marks_;
};

}  // namespace

void prefer_few_tokens(const Vocabulary& vocabulary, Lexeme& list) {
  if (list.words.size() < 2) return;
  SavingsCounter counter(vocabulary);
  std::vector<std::pair<Cost, uint32_t>> sizes;
  sizes.reserve(list.words.size());
  for (size_t word = 0; word < list.words.size(); ++word)
    sizes.emplace_back(counter.tokens_of(list, word), list.word_bytes[word]);
  const auto [fewest, bytes] = std::ranges::min(sizes);
  for (size_t word = 0; word < list.words.size(); ++word) {
    if (sizes[word].first > fewest)
      list.word_bytes[word] = std::max(list.word_bytes[word], bytes + 1);
  }
  list.cost = bytes;
}

void count_savings(const Vocabulary& vocabulary, Document& document) {
  SavingsCounter counter(vocabulary);
  // A shortest text has only shorter values in it.
  std::vector<size_t> order(document.value_count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return document.value(index).cost; });
  for (const size_t index : order) {
    Deadline::check();
    if (document.value(index).cost < kHuge) counter.count(document.value(index));
  }
  for (Container& container : document.containers()) {
    if (container.cost > container.owner->cost) counter.count(container);
  }
}

}  // namespace matcher
