#include "endings/speller.h"

#include <numeric>
#include <ranges>

namespace matcher {

const Ending* Ending::empty() {
  static constexpr Ending kEmpty{.is_kept = true};
  return &kEmpty;
}

std::vector<Token> Ending::spelled() const {
  std::vector<Token> all;
  for (const Ending* part = this; part->rest != nullptr; part = part->rest)
    all.push_back(part->token);
  return all;
}

Speller::Speller(const Vocabulary& vocabulary, std::span<const Token> stops,
                 const BadWords* bad_words)
    : vocabulary_(vocabulary), stops_(stops), bad_words_(bad_words) {
  std::array<uint8_t, 256> order{};
  std::iota(order.begin(), order.end(), 0);
  for (const uint8_t byte : order) {
    for (const Token token : vocabulary.tokens_of_byte(byte)) {
      if (can_use(token, Ending::empty())) usable_.insert(byte);
    }
  }
  std::ranges::stable_sort(order, std::greater{}, [&](uint8_t byte) {
    return std::tuple(usable_.has(byte), byte >= ' ' && byte < 0x7F, vocabulary.longest_run(byte));
  });
  for (size_t rank = 0; rank < order.size(); ++rank)
    ranks_[order[rank]] = static_cast<uint8_t>(rank);
}

bool Speller::can_use(Token token, const Ending* rest) const {
  if (is_stop(token)) return false;
  return bad_words_ == nullptr || !bad_words_->any_starting_with(token, [&](const auto& word) {
    const Ending* part = rest;
    for (const Token wanted : word | std::views::drop(1)) {
      if (part->rest == nullptr || part->token != wanted) return false;
      part = part->rest;
    }
    return true;
  });
}

Ending Speller::prepend(Symbol symbol, const Ending* next, const Mask* first_tokens) const {
  Ending ending{.symbol = symbol,
                .next = next,
                .bytes = next->bytes + 1,
                .tokens = Ending::kUnspellable,
                .is_whole = next->is_whole};
  const auto consider = [&](Token token, const Ending* rest) {
    if (rest->tokens >= ending.tokens || (first_tokens != nullptr && !first_tokens->allows(token)))
      return;
    ending.tokens = rest->tokens + 1;
    ending.token = token;
    ending.rest = rest;
  };
  if (symbol >= kControl) {
    consider(symbol - kControl, next);
    return ending;
  }
  const Trie& trie = vocabulary_.trie();
  const Trie::Node* node = trie.child(trie.nodes()[0], static_cast<uint8_t>(symbol));
  for (const Ending* rest = next; node != nullptr; rest = rest->next) {
    for (const Token token : trie.own_tokens(*node)) {
      if (rest->tokens < ending.tokens && can_use(token, rest)) consider(token, rest);
    }
    node =
        rest->symbol >= kControl ? nullptr : trie.child(*node, static_cast<uint8_t>(rest->symbol));
  }
  return ending;
}

const Ending* Speller::spell(std::span<const Symbol> symbols, Arena& arena) const {
  const Ending* ending = Ending::empty();
  for (size_t index = symbols.size(); index-- > 0;)
    ending = arena.make(prepend(symbols[index], ending));
  return ending;
}

}  // namespace matcher
