#include "request/marker.h"

namespace matcher {
namespace {

constexpr size_t kMaxMarkerSymbols = 1024;

}  // namespace

Marker::Marker(std::shared_ptr<const Context> context,
               const std::vector<std::vector<Symbol>>& spellings, size_t openers)
    : context_(std::move(context)), speller_(*context_->vocabulary, context_->stops, nullptr) {
  const auto is_symbol = [&](Symbol symbol) {
    return symbol <= UINT8_MAX ||
           (symbol >= kControl && symbol - kControl < context_->vocabulary->size());
  };
  const auto is_spelling = [&](const std::vector<Symbol>& symbols) {
    return !symbols.empty() && symbols.size() <= kMaxMarkerSymbols &&
           std::ranges::all_of(symbols, is_symbol);
  };
  require(spellings.size() > openers && spellings.size() <= kMaxSpellings &&
              std::ranges::all_of(spellings, is_spelling),
          "the marker is malformed");
  openers_.resize(spellings.size());
  for (size_t index = spellings.size() - openers; index < spellings.size(); ++index) {
    Arena arena;
    openers_[index] = speller_.spell(spellings[index], arena)->spelled();
    require(!openers_[index].empty(), "an opener cannot be spelled");
  }
  add_states(spellings);
  sort_tokens(spellings);
}

// Aho and Corasick's automaton. Shorter prefixes come first, since fallbacks lead to them.
void Marker::add_states(const std::vector<std::vector<Symbol>>& spellings) {
  Arena arena;
  // For each spelling, its state so far and the tokens of its rest.
  std::vector<std::pair<uint32_t, const Ending*>> places;
  places.reserve(spellings.size());
  for (const auto& symbols : spellings) places.emplace_back(0, speller_.spell(symbols, arena));
  const auto add_state = [&](uint32_t fallback, const Ending* rest) {
    edges_.emplace_back();
    fallbacks_.push_back(fallback);
    endings_.push_back(rest->spelled());
    return size() - 1;
  };
  const Ending* whole_end = places[0].second;
  add_state(0, whole_end);
  for (size_t length = 0; length < kMaxMarkerSymbols; ++length) {
    for (size_t index = 0; index < spellings.size(); ++index) {
      auto& [state, rest] = places[index];
      if (is_finished(state)) continue;
      const Symbol symbol = spellings[index][length];
      const uint32_t fallback = state == 0 ? 0 : advance(fallbacks_[state], symbol);
      rest = rest->next;
      if (length + 1 == spellings[index].size()) {
        edges_[state][symbol] = UINT32_MAX - static_cast<uint32_t>(index);
      } else if (is_finished(fallback)) {
        edges_[state][symbol] = fallback;
      } else if (!edges_[state].contains(symbol)) {
        const uint32_t added = add_state(fallback, openers_[index].empty() ? rest : whole_end);
        edges_[state][symbol] = added;
      }
      state = edges_[state][symbol];
    }
  }
}

void Marker::sort_tokens(const std::vector<std::vector<Symbol>>& spellings) {
  const Vocabulary& vocabulary = *context_->vocabulary;
  overshoots_.resize(size());
  const auto note_if_it_overshoots = [&](Token token) {
    for (uint32_t state = 0; state < size(); ++state) {
      const auto [next, rest] = step(state, token);
      if (is_finished(next) && !(rest.empty() && opener(next).empty()))
        overshoots_[state].push_back(token);
    }
  };
  std::string last_bytes;
  for (const auto& symbols : spellings) {
    if (symbols.back() < kControl) {
      last_bytes += static_cast<char>(symbols.back());
    } else {
      note_if_it_overshoots(symbols.back() - kControl);
    }
  }
  for (const Token token : vocabulary.trie().tokens()) {
    const std::string_view text = vocabulary.text(token);
    if (text.find_first_not_of('\n') == std::string_view::npos && !context_->is_stop(token))
      line_breaks_.push_back(token);
    if (text.find_first_of(last_bytes) != std::string_view::npos) note_if_it_overshoots(token);
  }
}

uint32_t Marker::advance(uint32_t state, Symbol symbol) const {
  while (state > 0 && !edges_[state].contains(symbol)) state = fallbacks_[state];
  const auto found = edges_[state].find(symbol);
  return found == edges_[state].end() ? 0 : found->second;
}

Marker::Step Marker::step(uint32_t state, Token token) const {
  std::string_view text = context_->vocabulary->text(token);
  // A spelling may name a token by its id even though that has text.
  if (text.empty() || edges_[0].contains(kControl + token))
    return {advance(state, kControl + token), {}};
  for (; !text.empty() && !is_finished(state); text.remove_prefix(1)) {
    state = advance(state, static_cast<uint8_t>(text[0]));
  }
  return {state, text};
}

uint32_t Marker::state_after(const std::vector<Symbol>& symbols) const {
  uint32_t state = 0;
  for (const Symbol symbol : symbols) {
    state = advance(state, symbol);
    if (is_finished(state)) state = 0;
  }
  return state;
}

std::vector<Token> Marker::spell(std::string_view text) const {
  std::vector<Symbol> symbols;
  for (const char byte : text) symbols.push_back(static_cast<uint8_t>(byte));
  Arena arena;
  return speller_.spell(symbols, arena)->spelled();
}

}  // namespace matcher
