// The tokens that must come next, so that no forward pass is spent choosing them.
#include "request/request.h"

namespace matcher {
namespace {

constexpr size_t kMaxJumpBytes = 64;

}  // namespace

std::pair<std::string, bool> Request::forced_text() {
  const Vocabulary& vocabulary = *context_->vocabulary;
  const ArenaScope scope(arena_);
  std::string forced;
  const Point* current = &point();
  while (current != nullptr && !has_failed() && !current->has_stopped && !current->is_thinking() &&
         forced.size() < kMaxJumpBytes) {
    const View& view = view_at(*current);
    if (view.has_error()) break;
    if (*view.mask == *context_->only_stops) return {forced, true};
    std::string_view first;
    const bool starts_alike = view.mask->all_of([&](Token token) {
      const std::string_view start = vocabulary.text(token).substr(0, 1);
      if (first.empty()) first = start;
      return !start.empty() && start == first && !context_->is_stop(token);
    });
    if (!starts_alike) break;
    const auto tokens = vocabulary.tokens_of_byte(static_cast<uint8_t>(first[0]));
    current = tokens.empty() ? nullptr : advance(*current, tokens[0], arena_);
    if (current != nullptr) forced += first;
  }
  return {forced, false};
}

std::vector<Token> Request::forced_tokens(std::span<const Token> tokens, size_t bytes, bool ends) {
  const Vocabulary& vocabulary = *context_->vocabulary;
  const Point* current = &point();
  if (has_failed() || current->has_stopped) return {};
  if (current->is_thinking())
    return {forced_marker(*current).begin(), forced_marker(*current).end()};
  const ArenaScope scope(arena_);
  std::vector<Token> kept;
  for (const Token token : tokens) {
    const View& view = view_at(*current);
    const auto fits = [&](Token other) { return vocabulary.text(other).size() <= bytes; };
    if (view.has_error() || (!ends && !view.mask->all_of(fits))) return kept;
    current = advance(*current, token, arena_);
    if (current == nullptr || current->has_stopped) return kept;
    kept.push_back(token);
    bytes -= std::min(bytes, vocabulary.text(token).size());
  }
  const Token stop = context_->stops[0];
  if (ends && bytes == 0 && advance(*current, stop, arena_) != nullptr) kept.push_back(stop);
  return kept;
}

}  // namespace matcher
