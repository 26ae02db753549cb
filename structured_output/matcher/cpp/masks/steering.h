// One request's mask: the shared one, less the tokens that would repeat something, lead to a dead
// end, or leave too few tokens to finish.
#pragma once

#include <functional>

#include "endings/finder.h"
#include "masks/shared_masks.h"

namespace matcher {

class Steering {
 public:
  struct Budget {
    // The tokens that may come between the next one and the stop token.
    Cost room;
    const BadWords* bad_words;
  };

  // `finder` is called only if a search is needed.
  Steering(const Context& context, const Program& program, std::optional<Budget> budget,
           std::function<EndingFinder&()> finder);

  MaskPtr mask_of(const Reading& reading);

  // Whether the budget took a token away.
  [[nodiscard]] bool is_forced() const { return is_forced_; }

  // The last resort for an empty mask: a longer search for tokens that finish the output, the first
  // of which is in `first_tokens`. Empty if it finds none.
  std::vector<Token> way_out(const Reading& reading, const Mask& first_tokens);

 private:
  enum class Verdict : uint8_t { kAllowed, kDead, kTooLong, kUnknown };

  // Tokens that are allowed or banned together. Only `example` is tested, by stepping it from
  // `from`. `margin` is how many more tokens the others may need to finish.
  struct Case {
    const Reading* from;
    Token example;
    Cost margin;
    const Group* group;
    std::vector<Token> tokens;
    Verdict verdict = Verdict::kUnknown;
  };
  class Guide;

  [[nodiscard]] bool needs_a_guide(const Reading& reading, bool wants_all) const;
  void consider_all(const Reading& reading, const Entry& entry);
  void consider_risky(const Reading& reading, const Entry& entry);
  void consider(const Reading& from, Token token);
  void consider(const Reading& from, std::span<const Reading> after, Token token);
  bool is_plainly_fine(const Reading& reading, Cost margin);
  Verdict judge(const Case& each, Fuel& fuel);
  Verdict judge(const Reading& reading, Cost margin, Fuel& fuel);
  void judge_cases();
  MaskPtr apply_verdicts(const MaskPtr& shared);

  const Context& context_;
  std::optional<Budget> budget_;
  std::function<EndingFinder&()> finder_;
  SharedMasks shared_;
  Machine machine_;
  bool is_tight_ = false;
  bool is_forced_ = false;

  int64_t fuel_ = 0;
  Reading plain_;
  EntryPtr groups_;
  std::vector<Case> cases_;
  std::unordered_map<Hash, size_t, HashHasher> case_numbers_;
  // Tokens that were decided at once, each with whether it is allowed.
  std::vector<std::pair<Token, bool>> decided_;
  std::vector<Reading> readings_;
};

}  // namespace matcher
