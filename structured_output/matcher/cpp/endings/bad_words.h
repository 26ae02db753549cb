// Sequences of tokens that an output must not hold.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "support/basics.h"

namespace matcher {

class BadWords {
 public:
  using Word = std::vector<Token>;

  explicit BadWords(std::vector<Word> words) : words_(std::move(words)) {
    for (size_t index = 0; index < words_.size(); ++index) {
      const Word& word = words_[index];
      require(!word.empty(), "a bad word is empty");
      largest_ = std::max(largest_, std::ranges::max(word));
      by_first_[word[0]].push_back(index);
      unfinished_.insert(word.begin(), word.end() - 1);
      size_t node = 0;
      for (auto token = word.rbegin() + 1; token != word.rend(); ++token) {
        node = histories_[node].earlier.try_emplace(*token, histories_.size()).first->second;
        if (node == histories_.size()) histories_.emplace_back();
      }
      histories_[node].banned.push_back(word.back());
    }
  }

  // Calls `ban` with each token that would finish a bad word. `earlier` gives the output's tokens
  // from the last one backwards, and then `kNoSymbol`.
  template <class Earlier, class Ban>
  void for_each_banned(Earlier earlier, Ban ban) const {
    for (size_t node = 0;;) {
      for (const Token token : histories_[node].banned) ban(token);
      const auto found = histories_[node].earlier.find(earlier());
      if (found == histories_[node].earlier.end()) return;
      node = found->second;
    }
  }

  template <class Test>
  [[nodiscard]] bool any_starting_with(Token token, Test test) const {
    const auto found = by_first_.find(token);
    return found != by_first_.end() &&
           std::ranges::any_of(found->second, [&](size_t index) { return test(words_[index]); });
  }

  // The tokens after which some other token may be banned.
  [[nodiscard]] const std::unordered_set<Token>& unfinished() const { return unfinished_; }
  [[nodiscard]] Token largest() const { return largest_; }

 private:
  struct History {
    std::vector<Token> banned;
    std::unordered_map<Token, size_t> earlier;
  };

  std::vector<Word> words_;
  Token largest_ = 0;
  std::vector<History> histories_{1};
  std::unordered_map<Token, std::vector<size_t>> by_first_;
  std::unordered_set<Token> unfinished_;
};

}  // namespace matcher
