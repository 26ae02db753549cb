// Moving a request over tokens.
#include "request/request.h"

namespace matcher {
namespace {

constexpr uint8_t kBlankLine = 2;

Point after_token(const Point& point, Token token) {
  return {.previous = &point,
          .earlier = &point,
          .history = mix(point.history, token),
          .depth = point.depth + 1,
          .token = token,
          .length = point.length + 1,
          .was_forced = point.was_forced};
}

}  // namespace

Request::Request(std::shared_ptr<const Settings> settings, std::unique_ptr<Follower> follower)
    : is_plain_(!follower && !settings->bad_words &&
                (settings->program->text || !settings->program->documents.empty())),
      max_tokens_(settings->max_tokens),
      context_(settings->context.get()),
      program_(settings->program.get()),
      follower_(std::move(follower)),
      settings_(std::move(settings)) {
  const Marker* marker = settings_->marker.get();
  require(marker == nullptr || settings_->marker_state < marker->size(),
          "the marker has no such state");
  Point start = marker == nullptr || settings_->opening
                    ? answer_start(arena_)
                    : Point{.history = 1, .marker = settings_->marker_state};
  if (settings_->opening) start.opening = 0;
  point_ = arena_.make(start);
  look_up_view();
}

Request::~Request() {
  // Beam search forks at every token, so the chain of stores can be too long to free by recursion.
  for (auto store = std::move(shared_points_); store && store.use_count() == 1;) {
    store = std::shared_ptr(store->earlier);
  }
}

std::shared_ptr<Request> Request::fork() {
  auto twin = std::make_shared<Request>(settings_, follower_ ? follower_->fork() : nullptr);
  if (arena_.bytes() > 0) {
    shared_points_ =
        std::make_shared<Store>(Store{std::exchange(arena_, {}), std::move(shared_points_)});
  }
  twin->shared_points_ = shared_points_;
  twin->point_ = &point();
  twin->has_failed_ = has_failed();
  twin->error_ = error_;
  twin->undecided_ = undecided();
  twin->look_up_view();
  return twin;
}

Machine Request::machine(Arena& arena) const {
  return {*program_, context_->vocabulary->reach(), Machine::Mode::kCommit,
          Scratch::of_this_thread(), arena};
}

Point Request::answer_start(Arena& arena) const {
  Machine own = machine(arena);
  const Reading* reading = arena.make(own.start());
  own.hash_frames(reading->frame);
  const std::vector<Ending>& shortest = settings_->shortest;
  return {.readings = {reading, 1}, .ending = shortest.empty() ? nullptr : shortest.data()};
}

bool Request::is_quick() const {
  const Point& current = point();
  if (follower_ || view_.point == &current) return !follower_;
  return !max_tokens_ && !settings_->bad_words && !current.is_thinking() && current.gap == 0 &&
         !current.may_open() && std::ranges::none_of(current.readings, Machine::needs_proof);
}

MaskPtr Request::ready_mask() const {
  const Point& current = point();
  const bool is_ready = view_.is_of(current) && !view_.has_error();
  return is_ready && !has_failed() ? view_.mask : nullptr;
}

bool Request::accept(std::span<const int64_t> tokens) {
  Arena& arena = arena_;
  const Arena::Mark mark = arena.mark();
  const Point* current = &point();
  for (size_t index = 0; current != nullptr && index < tokens.size(); ++index) {
    current = advance(*current, tokens[index], arena);
  }
  if (current == nullptr) {
    arena.rewind(mark);
    return false;
  }
  point_.store(current, std::memory_order_release);
  look_up_view();
  return true;
}

size_t Request::validate(std::span<const int64_t> tokens) {
  const ArenaScope scope(arena_);
  const Point* current = &point();
  for (size_t index = 0; index < tokens.size(); ++index) {
    current = advance(*current, tokens[index], arena_);
    if (current == nullptr) return index;
  }
  return tokens.size();
}

void Request::rollback(size_t count) {
  require(count <= accepted(), "there are not so many tokens to roll back");
  if (count == 0) return;
  const Point* current = &point();
  for (; count > 0; --count) current = current->previous;
  point_.store(current, std::memory_order_release);
  has_failed_ = false;
  error_.clear();
}

void Request::fill(const Point& from, std::span<const int64_t> draft, std::span<MaskPtr> rows) {
  const ArenaScope scope(arena_);
  const Point* current = &from;
  for (size_t row = 0; current != nullptr && row < rows.size(); ++row) {
    rows[row] = context_->only_stops;
    if (!has_failed() && !current->has_stopped) {
      const View& view = view_at(*current);
      if (!view.has_error()) {
        rows[row] = view.mask;
      } else {
        fail(*current, view.rarities->error);
      }
    }
    current = row < draft.size() ? advance(*current, draft[row], arena_) : nullptr;
  }
}

// Fails the request, unless `point` is not its current one, as in a draft that may be discarded.
void Request::fail(const Point& point, std::string reason) {
  if (&point != &this->point() || has_failed()) return;
  error_ = std::move(reason);
  has_failed_ = true;
  ++context_->cache->counts.failures;
}

void Request::note_undecided(const Point& point) {
  if (std::exchange(last_undecided_, point.history) == point.history) return;
  ++undecided_;
  ++context_->cache->counts.undecided;
}

// The point after a token, or null if it is not legal.
const Point* Request::advance(const Point& point, int64_t token, Arena& arena) {
  if (has_failed() || point.has_stopped || token < 0 || token >= context_->vocabulary->size())
    return nullptr;
  const auto id = static_cast<Token>(token);
  try {
    if (point.may_open()) return advance_opening(point, id, arena);
    return point.is_thinking() ? advance_thinking(point, id, arena)
                               : advance_after_thinking(point, id, arena);
  } catch (const LimitError& error) {
    fail(point, error.what());
    return nullptr;
  }
}

const Point* Request::advance_opening(const Point& point, Token token, Arena& arena) {
  const auto& edges = settings_->opening->edges(point.opening);
  const auto edge = std::ranges::find(edges, token, &Opening::Edge::token);
  if (edge == edges.end() || !leaves_room_to_think(point, *edge)) {
    return point.is_thinking() ? nullptr : advance_answer(point, token, arena);
  }
  const bool may_be_the_answer = edge->left > 0 && !view_at(point).is_outside(token);
  const Point* answer = may_be_the_answer ? advance_answer(point, token, arena) : nullptr;
  Point next = answer != nullptr ? *answer : after_token(point, token);
  if (answer == nullptr) next.marker = edge->left > 0 ? 0 : edge->state;
  if (edge->left > 0) next.opening = static_cast<uint16_t>(edge->state);
  return arena.make(next);
}

// NOLINTNEXTLINE(misc-no-recursion): thinking calls on the answer, but never the other way.
const Point* Request::advance_after_thinking(const Point& point, Token token, Arena& arena) {
  if (point.gap == 0 || !view_at(point).is_outside(token))
    return advance_answer(point, token, arena);
  Point next = point;
  next.previous = &point;
  ++next.length;
  const size_t left = point.gap - context_->vocabulary->text(token).size();
  next.gap = next.length < settings_->gap_limit ? static_cast<uint8_t>(left) : 0;
  return arena.make(next);
}

// NOLINTNEXTLINE(misc-no-recursion): thinking calls on the answer, but never the other way.
const Point* Request::advance_answer(const Point& point, Token token, Arena& arena) {
  Point next = after_token(point, token);
  next.has_stopped = context_->is_stop(token);
  const bool is_free = point.readings[0].phase == Phase::kFree;
  bool needs_mask = max_tokens_ || !is_plain_;
  if (next.has_stopped) {
    needs_mask = needs_mask || !std::ranges::any_of(point.readings, &Reading::is_complete);
  } else if (is_free) {
    next.readings = point.readings;
  } else {
    Machine own = machine(arena);
    std::vector<Reading>& readings = Scratch::of_this_thread().readings;
    readings.assign(point.readings.begin(), point.readings.end());
    if (!own.step_token(readings, token, context_->vocabulary->text(token))) return nullptr;
    next.readings = arena.copy<Reading>(readings);
    if (own.has_dropped_readings) note_undecided(point);
    for (const Reading& reading : next.readings) {
      own.hash_frames(reading.frame);
      needs_mask = needs_mask || Machine::needs_proof(reading);
    }
  }
  const View* view = needs_mask ? &view_at(point) : nullptr;
  if (view != nullptr) {
    if (view->has_error() || !view->mask->allows(token)) return nullptr;
    next.was_forced = next.was_forced || view->is_forced;
    if (!next.has_stopped) next.ending = carry(point, *view, next, arena);
  }
  return arena.make(next);
}

std::span<const Token> Request::forced_marker(const Point& point) const {
  if (point.length < settings_->thinking_limit) return {};
  return settings_->marker->ending(point.marker);
}

// NOLINTNEXTLINE(misc-no-recursion): thinking calls on the answer, but never the other way.
const Point* Request::advance_thinking(const Point& point, Token token, Arena& arena) {
  const Marker& marker = *settings_->marker;
  const auto forced = forced_marker(point);
  bool is_legal = forced.empty() ? context_->no_stops->allows(token) : forced[0] == token;
  if (forced.empty() && settings_->bad_words) {
    for_each_banned(point, [&](Token banned) { is_legal = is_legal && banned != token; });
  }
  if (!is_legal) return nullptr;
  const auto [state, rest] = marker.step(point.marker, token);
  if (!Marker::is_finished(state)) {
    Point next = after_token(point, token);
    next.marker = state;
    return arena.make(next);
  }
  std::vector<Token> parts = marker.spell(rest);
  if (parts.empty() && !rest.empty()) return nullptr;
  parts.insert(parts.begin(), marker.opener(state).begin(), marker.opener(state).end());
  // The parts are stepped as separate tokens, but only the real token counts against the budget.
  Point start = answer_start(arena);
  start.length = point.length + 1 - static_cast<int32_t>(parts.size());
  start.gap = point.length + 1 < settings_->gap_limit ? kBlankLine : 0;
  const Point* last = arena.make(start);
  for (size_t index = 0; last != nullptr && index < parts.size(); ++index) {
    last = advance_after_thinking(*last, parts[index], arena);
  }
  if (last == nullptr) return nullptr;
  Point next = *last;
  next.previous = &point;
  return arena.make(next);
}

}  // namespace matcher
