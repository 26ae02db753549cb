// One request's mask: the shared one, less the tokens that would repeat something, lead to a dead
// end, or leave too few tokens to finish.
#pragma once

#include <functional>

#include "endings/finder.h"
#include "masks/shared_masks.h"

namespace matcher {

class Steering {
 public:
  // What is particular to the request, and to where it stands.
  struct Terms {
    // With a budget: the tokens that may come between the next one and the stop token.
    std::optional<Cost> room;
    Measure measure;
    const BadWords* bad_words;
    // An ending from this state, if the output has carried one here.
    const Ending* carried;
    // It is called only if an ending has to be found.
    std::function<const Speller&()> speller;
  };

  Steering(const Context& context, const Program& program, Terms terms);

  MaskPtr mask_of(const Reading& reading);

  // Whether the budget took a token away, and whether one was banned that may be valid.
  [[nodiscard]] bool is_forced() const { return is_forced_; }
  [[nodiscard]] bool is_undecided() const { return is_undecided_; }

  // If the budget was tight: the finder, which has an ending for each token that needed one, and
  // the shortest ending that it found from the readings themselves.
  std::unique_ptr<EndingFinder> take_finder() { return std::move(tight_finder_); }
  [[nodiscard]] const Ending* own_ending() const { return own_ending_; }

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

  EntryPtr without_dead_ends(const Reading& reading, const Entry& entry);
  MaskPtr within_the_budget(const Reading& reading, const Entry& entry);
  Entry steer(const Reading& reading, const Entry& entry);
  EndingFinder& finder();
  [[nodiscard]] bool needs_a_guide(const Reading& reading, bool wants_all) const;
  void consider_all(const Reading& reading, const Entry& entry);
  void consider_risky(const Reading& reading, const Entry& entry);
  void consider(const Reading& from, Token token);
  void consider(const Reading& from, std::span<const Reading> after, Token token);
  bool is_plainly_fine(const Reading& reading, Cost margin);
  Verdict judge(const Case& each, Fuel& fuel);
  Verdict judge(const Reading& reading, Cost margin, Fuel& fuel);
  void judge_cases();
  Entry apply_verdicts(const MaskPtr& shared);

  const Context& context_;
  Terms terms_;
  SharedMasks shared_;
  Machine machine_;
  bool is_forced_ = false;
  bool is_undecided_ = false;
  std::unique_ptr<EndingFinder> tight_finder_;
  const Ending* own_ending_ = nullptr;

  // The rest is for one pass over one reading. A pass that is not tight ignores the budget, and
  // notes the most tokens that any of its endings takes.
  bool is_tight_ = false;
  Cost longest_ending_ = 0;
  std::unique_ptr<EndingFinder> roomy_finder_;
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
