#include "request/marker.h"

namespace matcher {
namespace {

constexpr size_t kMaxMarkerSymbols = 1024;

}  // namespace

Marker::Marker(std::shared_ptr<const Context> context, std::vector<Symbol> symbols)
    : context_(std::move(context)),
      speller_(*context_->vocabulary, context_->stops, nullptr),
      symbols_(std::move(symbols)),
      fallbacks_(2, 0),
      overshoots_(symbols_.size()) {
  const Vocabulary& vocabulary = *context_->vocabulary;
  const auto is_valid = [&](Symbol symbol) {
    return symbol <= UINT8_MAX || (symbol >= kControl && symbol - kControl < vocabulary.size());
  };
  require(
      !symbols_.empty() && size() <= kMaxMarkerSymbols && std::ranges::all_of(symbols_, is_valid),
      "the marker is malformed");
  for (uint32_t state = 1; state < size(); ++state) {
    fallbacks_.push_back(advance(fallbacks_[state], symbols_[state]));
  }
  Arena arena;
  for (const Ending* rest = speller_.spell(symbols_, arena); rest->next != nullptr;
       rest = rest->next) {
    endings_.push_back(rest->spelled());
  }
  for (const Token token : vocabulary.trie().tokens()) {
    const std::string_view text = vocabulary.text(token);
    if (symbols_.back() >= kControl ||
        text.find(static_cast<char>(symbols_.back())) >= text.size() - 1)
      continue;
    for (uint32_t state = 0; state < size(); ++state) {
      if (!step(state, token).rest.empty()) overshoots_[state].push_back(token);
    }
  }
}

uint32_t Marker::advance(uint32_t state, Symbol symbol) const {
  while (state > 0 && symbols_[state] != symbol) state = fallbacks_[state];
  return symbols_[state] == symbol ? state + 1 : 0;
}

Marker::Step Marker::step(uint32_t state, Token token) const {
  std::string_view text = context_->vocabulary->text(token);
  if (text.empty()) return {advance(state, kControl + token), {}};
  for (; !text.empty() && state < size(); text.remove_prefix(1)) {
    state = advance(state, static_cast<uint8_t>(text[0]));
  }
  return {state, text};
}

std::vector<Token> Marker::spell(std::string_view text) const {
  std::vector<Symbol> symbols;
  for (const char byte : text) symbols.push_back(static_cast<uint8_t>(byte));
  Arena arena;
  return speller_.spell(symbols, arena)->spelled();
}

}  // namespace matcher
