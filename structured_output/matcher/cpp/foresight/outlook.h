// Follows a request's output, and walks ahead of it along the likeliest structure.
#pragma once

#include "foresight/habits.h"
#include "request/request.h"

namespace matcher {

// It never changes its request, and reads only points, so it needs no lock. The caller holds the
// GIL.
class Outlook {
 public:
  struct News {
    // The bytes at the end of the earlier text that have been rolled back.
    size_t undone = 0;
    std::string text;
  };

  Outlook(std::shared_ptr<Request> request, std::shared_ptr<Habits> habits, bool learns_text);
  // The same outlook, for a fork of its request.
  [[nodiscard]] Outlook forked(std::shared_ptr<Request> request) const;

  // The text of any tokens. One that the vocabulary lacks is left out.
  [[nodiscard]] std::string text_of(std::span<const int64_t> tokens) const;

  // Learns from the tokens that were accepted since the last call, and starts a draft after them.
  // The draft will have about `most` bytes at most.
  News catch_up(size_t most);

  // Adds to the draft: `guess`, which has the probability `share`; the end of its hole, if `end` is
  // the probability of that; and then structure, up to a hole. The sight is empty if there is none.
  void go(std::string_view guess, double share, double end);
  // Adds the end of the output.
  void stop(double share);
  [[nodiscard]] const std::string& draft() const { return draft_; }
  [[nodiscard]] const Sight& sight() const { return sight_; }

  // For the tokens that spell the draft: the probability of all of it up to each, while that is
  // enough.
  [[nodiscard]] std::vector<double> odds_of(std::span<const int64_t> tokens) const;

 private:
  // From this byte of the draft on, its probability is `odds`.
  struct Fall {
    size_t at;
    double odds;
  };

  [[nodiscard]] std::string text_of(const Point& point) const;
  void read(const Point& before, Token token);
  void step(Machine& machine, Symbol symbol, Trail& trail, bool learns);
  void walk(Machine& machine, std::string_view text, bool is_structure);
  void fall(double share);
  [[nodiscard]] bool goes_on() const;

  std::shared_ptr<Request> request_;
  std::shared_ptr<Habits> habits_;
  // For the tokens that have been read. After a rollback the trail is only a fair guess.
  const Point* last_ = nullptr;
  Trail trail_;
  // A choice whose first byte has yet to be written.
  Sight pending_;
  // For the draft.
  Arena arena_;
  Trail ahead_;
  std::vector<Reading> readings_;
  Sight sight_;
  std::string draft_;
  std::vector<Fall> falls_{{0, 1}};
  size_t most_ = 0;
};

}  // namespace matcher
