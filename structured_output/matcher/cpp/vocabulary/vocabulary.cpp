#include "vocabulary/vocabulary.h"

#include "support/utf8.h"

namespace matcher {
namespace {

constexpr size_t kMaxTokens = size_t{1} << 24U;
constexpr size_t kMaxVocabularyBytes = size_t{1} << 30U;

std::vector<Trie::Item> items_of(const std::vector<std::string>& texts, uint32_t size) {
  require(texts.size() <= size && size <= kMaxTokens, "the vocabulary's size is out of range");
  std::vector<Trie::Item> items;
  size_t bytes = 0;
  for (Token token = 0; token < texts.size(); ++token) {
    bytes += texts[token].size();
    if (!texts[token].empty()) items.push_back({texts[token], token});
  }
  require(bytes <= kMaxVocabularyBytes, "the vocabulary's texts are too long");
  return items;
}

CharSet oddities_of(std::string_view text) {
  CharSet found;
  PartialCharacter partial;
  for (const char byte : text) {
    if (!partial.feed(static_cast<uint8_t>(byte))) {
      found.insert(CharSet::kIrregular);
      return found;
    }
  }
  if (partial.missing != 0) found.insert(CharSet::kUnfinished);
  return found;
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> texts, uint32_t size)
    : size_(size), trie_(items_of(texts, size)), ordinary_(words()), everything_(words()) {
  for (Token token = 0; token < texts.size(); ++token) {
    const std::string& text = texts[token];
    const auto length = static_cast<uint32_t>(text.size());
    starts_.push_back(static_cast<uint32_t>(bytes_.size()));
    bytes_ += text;
    everything_.allow(token);
    if (text.empty()) continue;
    ordinary_.allow(token);
    reach_ = std::max(reach_, length);
    if (text.find_first_not_of(text[0]) == std::string::npos) {
      uint32_t& run = longest_runs_[static_cast<uint8_t>(text[0])];
      run = std::max(run, length);
    }
  }
  starts_.push_back(static_cast<uint32_t>(bytes_.size()));
  summarise();
}

void Vocabulary::summarise() {
  const auto nodes = trie_.nodes();
  summaries_.resize(nodes.size());
  // Children come after their parents, so going backwards meets them first.
  for (size_t index = nodes.size(); index-- > 1;) {
    const Trie::Node& node = nodes[index];
    Summary& own = summaries_[index];
    if (node.has_tokens) own.characters = oddities_of(text(trie_.own_tokens(node)[0]));
    for (const Trie::Node& child : trie_.children(node)) {
      own.characters = own.characters | summary(child).characters;
      own.longest = std::max(own.longest, summary(child).longest);
    }
    if (node.byte < CharSet::kFirstOrdinary) {
      own.characters.insert(CharSet::kIrregular);
    } else {
      own.characters.insert(node.byte < 0x80 ? node.byte : CharSet::kNonAscii);
    }
    own.longest += is_continuation(node.byte) ? 0 : 1;
  }
}

std::span<const Token> Vocabulary::tokens_of_byte(uint8_t byte) const {
  const Trie::Node* node = trie_.child(trie_.nodes()[0], byte);
  return node == nullptr ? std::span<const Token>() : trie_.own_tokens(*node);
}

}  // namespace matcher
