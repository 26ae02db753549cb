// Another library's matcher, which runs beside this one. A token must be allowed by both.
#pragma once

#include <string>

#include "request/point.h"
#include "vocabulary/mask.h"

namespace matcher {

// It is brought up to date only when a mask is needed.
class Follower {
 public:
  struct Question {
    Follower* follower;
    // To reach the point: take back this many tokens, and then consume these.
    size_t undo;
    std::vector<Token> tokens;
  };
  // A mask, or why there is none.
  struct Answer {
    MaskPtr mask;
    std::string error;
  };

  Follower() = default;
  Follower(const Follower&) = default;
  Follower& operator=(const Follower&) = delete;
  virtual ~Follower() = default;

  [[nodiscard]] virtual std::unique_ptr<Follower> fork() const = 0;
  // Takes the questions of any followers, so that a library can answer a batch in parallel. One
  // that fails goes back to the start.
  virtual std::vector<Answer> ask(std::span<const Question> questions) const = 0;

  Question move_to(const Point& target) {
    Question question{this, 0, {}};
    std::vector<uint64_t> added;
    const Point* point = &target;
    for (; point->depth > history_.size() ||
           (point->depth > 0 && history_[point->depth - 1] != point->history);
         point = point->earlier) {
      question.tokens.push_back(point->token);
      added.push_back(point->history);
    }
    question.undo = history_.size() - point->depth;
    history_.resize(point->depth);
    history_.insert(history_.end(), added.rbegin(), added.rend());
    std::ranges::reverse(question.tokens);
    return question;
  }

  void restart() { history_.clear(); }

 private:
  // The `Point::history` after each token that it has consumed.
  std::vector<uint64_t> history_;
};

}  // namespace matcher
