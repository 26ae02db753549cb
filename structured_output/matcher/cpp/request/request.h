// One output: its program, its options, and the tokens that it has accepted.
#pragma once

#include <mutex>
#include <utility>

#include "endings/finder.h"
#include "masks/shared_masks.h"
#include "request/follower.h"
#include "request/marker.h"
#include "request/opening.h"

namespace matcher {

// What a request and its forks share.
struct Settings {
  std::shared_ptr<const Context> context;
  std::shared_ptr<const Program> program;
  // With the stop token.
  std::optional<int32_t> max_tokens;
  // An answer that fits, from `listed_ending`. It may be empty if the budget has a token for each
  // byte of one.
  std::vector<Ending> shortest;
  std::shared_ptr<const BadWords> bad_words;
  // If the output starts by thinking: the marker that ends that, its state after the prompt, and
  // the length in tokens from which it is forced.
  std::shared_ptr<const Marker> marker;
  uint32_t marker_state = 0;
  int32_t thinking_limit = INT32_MAX;
  // Below this length, a blank line may follow the marker without being part of the answer.
  int32_t gap_limit = 0;
  // With this, the output thinks only if it starts by opening the thinking.
  std::shared_ptr<const Opening> opening;
};

// The nodes of an ending that is known only as tokens. The first of them starts it.
std::vector<Ending> listed_ending(std::span<const Token> tokens);

// Unless a method says otherwise, the caller holds `lock`.
class Request {
 public:
  Request(std::shared_ptr<const Settings> settings, std::unique_ptr<Follower> follower);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  std::shared_ptr<Request> fork();

  // These need no lock. A point lasts as long as its request.
  [[nodiscard]] const Point& point() const { return *point_.load(std::memory_order_acquire); }
  [[nodiscard]] bool has_failed() const { return has_failed_.load(std::memory_order_relaxed); }
  // How many of its masks, or of the steps that it took, may have ruled out a valid token.
  [[nodiscard]] uint32_t undecided() const { return undecided_.load(std::memory_order_relaxed); }
  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] bool has_follower() const { return follower_ != nullptr; }
  [[nodiscard]] Machine machine(Arena& arena) const;

  [[nodiscard]] const std::string& error() const { return error_; }
  // Whether accepting a token is sure to need no mask that has yet to be computed.
  [[nodiscard]] bool is_quick() const;
  bool accept(std::span<const int64_t> tokens);
  size_t validate(std::span<const int64_t> tokens);
  [[nodiscard]] size_t accepted() const { return static_cast<size_t>(point().length); }
  void rollback(size_t count);

  // The mask at the current point, if that is known.
  [[nodiscard]] MaskPtr ready_mask() const;
  // The mask at `from`, and after each token of a draft for as long as those are legal.
  void fill(const Point& from, std::span<const int64_t> draft, std::span<MaskPtr> rows);

  // What to ask the follower for the mask at `point`, unless that is known.
  std::optional<Follower::Question> question_at(const Point& point);
  void take_answer(const Point& point, Follower::Answer answer);
  // Equal for points at which the follower's mask can be shared.
  Hash follower_key(const Point& point);

  // forced.cpp. The bytes that every continuation starts with, and whether the output ends there.
  std::pair<std::string, bool> forced_text();
  // Of the tokens of that text: those that are legal, and that no longer token could stand in for.
  std::vector<Token> forced_tokens(std::span<const Token> tokens, size_t bytes, bool ends);

  std::mutex lock;

 private:
  // Keeps alive the points from before a fork, which both requests share.
  struct Store {
    Arena arena;
    std::shared_ptr<Store> earlier;
  };

  // All that was worked out for one point.
  struct View {
    const Point* point = nullptr;
    uint64_t history = 0;
    uint8_t gap = 0;
    MaskPtr mask;
    bool is_forced = false;
    // Few points have these.
    struct Rarities {
      // Where the budget is tight or the mask would be empty: what was found for the mask, and the
      // ending whose first token it allows.
      std::unique_ptr<EndingFinder> finder;
      const Ending* ending = nullptr;
      // That ending, if its first token had to be chosen anew.
      Ending respelled;
      // The tokens that are allowed, but not as part of the answer: a blank line after the
      // thinking, or what opens the thinking.
      std::vector<Token> outside;
      // Why the mask is empty.
      std::string error;
    };
    std::unique_ptr<Rarities> rarities;

    // Comparing addresses is not enough: a draft's point may have been freed, and its address
    // reused.
    [[nodiscard]] bool is_of(const Point& other) const {
      return point == &other && history == other.history && gap == other.gap;
    }
    [[nodiscard]] bool is_outside(Token token) const {
      return rarities && std::ranges::find(rarities->outside, token) != rarities->outside.end();
    }
    Rarities& rare() { return rarities ? *rarities : *(rarities = std::make_unique<Rarities>()); }
    [[nodiscard]] bool has_error() const { return rarities && !rarities->error.empty(); }
  };

  [[nodiscard]] Point answer_start(Arena& arena) const;
  const Point* advance(const Point& point, int64_t token, Arena& arena);
  const Point* advance_opening(const Point& point, Token token, Arena& arena);
  const Point* advance_after_thinking(const Point& point, Token token, Arena& arena);
  const Point* advance_answer(const Point& point, Token token, Arena& arena);
  const Point* advance_thinking(const Point& point, Token token, Arena& arena);
  [[nodiscard]] std::span<const Token> forced_marker(const Point& point) const;
  [[nodiscard]] bool leaves_room_to_think(const Point& point, const Opening::Edge& edge) const {
    return point.length + edge.left < settings_->thinking_limit;
  }
  template <class Ban>
  void for_each_banned(const Point& point, Ban ban) const;

  void note_undecided(const Point& point);

  // carrying.cpp
  const Speller& speller();
  [[nodiscard]] Measure measure() const;
  [[nodiscard]] Cost room_at(const Point& point) const;
  [[nodiscard]] Machine trial_machine() const;
  [[nodiscard]] bool is_sound(const Point& point, const Ending* ending) const;
  const Ending* way_out(const Point& point, const Ending* found, const Mask& mask, View& view);
  const Ending* carry(const Point& point, const View& view, const Point& next, Arena& arena);

  // views.cpp
  void look_up_view();
  const View& view_at(const Point& point);
  void view_thinking(const Point& point, View& view);
  void view_answer(const Point& point, View& view);
  void allow_the_opening(const Point& point, View& view) const;
  void allow_a_gap(const Point& point, View& view) const;
  MaskPtr without_bad_words(const Point& point, MaskPtr mask) const;
  MaskPtr follower_mask(const Point& point);
  void fail(const Point& point, std::string reason);

  // The fields that every step reads come first, so that they take few cache lines.
  std::atomic<const Point*> point_{nullptr};
  std::atomic<bool> has_failed_{false};
  // The request has a constraint, and no backend or bad words.
  bool is_plain_;
  std::optional<int32_t> max_tokens_;
  const Context* context_;
  const Program* program_;
  std::unique_ptr<Follower> follower_;
  View view_;
  Arena arena_;
  std::shared_ptr<const Settings> settings_;
  std::shared_ptr<Store> shared_points_;
  std::unique_ptr<Speller> speller_;
  std::atomic<uint32_t> undecided_{0};
  // The `history` of the point at which that last rose.
  std::optional<uint64_t> last_undecided_;
  std::optional<std::pair<uint64_t, Follower::Answer>> answer_;
  std::string error_;
};

template <class Ban>
void Request::for_each_banned(const Point& point, Ban ban) const {
  const Point* next = &point;
  const auto earlier = [&] {
    return next->earlier == nullptr ? kNoSymbol : std::exchange(next, next->earlier)->token;
  };
  settings_->bad_words->for_each_banned(earlier, ban);
}

}  // namespace matcher
