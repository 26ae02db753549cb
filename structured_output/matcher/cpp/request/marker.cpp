#include "request/marker.h"

namespace matcher {
namespace {

constexpr size_t kMaxMarkerSymbols = 1024;
constexpr size_t kMaxSpellings = 16;

}  // namespace

Marker::Marker(std::shared_ptr<const Context> context,
               const std::vector<std::vector<Symbol>>& spellings)
    : context_(std::move(context)), speller_(*context_->vocabulary, context_->stops, nullptr) {
  const auto is_symbol = [&](Symbol symbol) {
    return symbol <= UINT8_MAX ||
           (symbol >= kControl && symbol - kControl < context_->vocabulary->size());
  };
  const auto is_spelling = [&](const std::vector<Symbol>& symbols) {
    return !symbols.empty() && symbols.size() <= kMaxMarkerSymbols &&
           std::ranges::all_of(symbols, is_symbol);
  };
  require(!spellings.empty() && spellings.size() <= kMaxSpellings &&
              std::ranges::all_of(spellings, is_spelling),
          "the marker is malformed");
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
  add_state(0, places[0].second);
  for (size_t length = 0; length < kMaxMarkerSymbols; ++length) {
    for (size_t index = 0; index < spellings.size(); ++index) {
      auto& [state, rest] = places[index];
      if (state == kFinished) continue;
      const Symbol symbol = spellings[index][length];
      const uint32_t fallback = state == 0 ? 0 : advance(fallbacks_[state], symbol);
      rest = rest->next;
      if (length + 1 == spellings[index].size() || fallback == kFinished) {
        edges_[state][symbol] = kFinished;
      } else if (!edges_[state].contains(symbol)) {
        const uint32_t added = add_state(fallback, rest);
        edges_[state][symbol] = added;
      }
      state = edges_[state][symbol];
    }
  }
}

void Marker::sort_tokens(const std::vector<std::vector<Symbol>>& spellings) {
  const Vocabulary& vocabulary = *context_->vocabulary;
  std::string last_bytes;
  for (const auto& symbols : spellings) {
    if (symbols.back() < kControl) last_bytes += static_cast<char>(symbols.back());
  }
  overshoots_.resize(size());
  for (const Token token : vocabulary.trie().tokens()) {
    const std::string_view text = vocabulary.text(token);
    if (text.find_first_not_of('\n') == std::string_view::npos && !context_->is_stop(token))
      line_breaks_.push_back(token);
    if (text.find_first_of(last_bytes) >= text.size() - 1) continue;
    for (uint32_t state = 0; state < size(); ++state) {
      if (!step(state, token).rest.empty()) overshoots_[state].push_back(token);
    }
  }
}

uint32_t Marker::advance(uint32_t state, Symbol symbol) const {
  while (state > 0 && !edges_[state].contains(symbol)) state = fallbacks_[state];
  const auto found = edges_[state].find(symbol);
  return found == edges_[state].end() ? 0 : found->second;
}

Marker::Step Marker::step(uint32_t state, Token token) const {
  std::string_view text = context_->vocabulary->text(token);
  if (text.empty()) return {advance(state, kControl + token), {}};
  for (; !text.empty() && state != kFinished; text.remove_prefix(1)) {
    state = advance(state, static_cast<uint8_t>(text[0]));
  }
  return {state, text};
}

uint32_t Marker::state_after(const std::vector<Symbol>& symbols) const {
  uint32_t state = 0;
  for (const Symbol symbol : symbols) {
    state = advance(state, symbol);
    if (state == kFinished) state = 0;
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
