#include "foresight/outlook.h"

#include <ranges>

namespace matcher {
namespace {

constexpr size_t kLongestBlanks = 256;

}  // namespace

Outlook::Outlook(std::shared_ptr<Request> request, std::shared_ptr<Habits> habits, bool learns_text)
    : request_(std::move(request)),
      habits_(std::move(habits)),
      trail_{.layout = habits_->layout.for_a_new_output(), .learns_text = learns_text} {}

Outlook Outlook::forked(std::shared_ptr<Request> request) const {
  Outlook twin(std::move(request), habits_, trail_.learns_text);
  twin.last_ = last_;
  twin.trail_ = trail_;
  twin.pending_ = pending_;
  return twin;
}

std::string Outlook::text_of(std::span<const int64_t> tokens) const {
  const Vocabulary& vocabulary = *request_->context().vocabulary;
  std::string text;
  for (const int64_t token : tokens) {
    if (token < 0 || token >= vocabulary.size()) continue;
    const std::string_view own = vocabulary.text(static_cast<Token>(token));
    text += own;
    if (own.empty()) append_symbol(text, kControl + static_cast<Token>(token));
  }
  return text;
}

// The token that ends the thinking, and a blank line after it, have no place in the text.
std::string Outlook::text_of(const Point& point) const {
  if (point.earlier != point.previous || point.has_stopped) return {};
  return text_of(std::array{int64_t{point.token}});
}

Outlook::News Outlook::catch_up(size_t most) {
  News news;
  const Point& now = request_->point();
  std::vector<const Point*> added;
  for (const Point *point = &now, *old = std::exchange(last_, &now); point != old;) {
    if (old != nullptr && old->length > point->length) {
      news.undone += text_of(*old).size();
      old = old->previous;
    } else if (point->previous != nullptr) {
      added.push_back(std::exchange(point, point->previous));
    } else {
      break;
    }
  }
  for (const Point* point : added | std::views::reverse) {
    news.text += text_of(*point);
    if (point->has_stopped) {
      habits_->layout = trail_.layout;
      habits_->stop = point->token;
    } else if (point->earlier == point->previous && !point->is_thinking()) {
      read(*point->previous, point->token);
    }
  }
  arena_.rewind({0, nullptr});
  readings_.assign(now.readings.begin(), now.readings.end());
  ahead_ = trail_;
  draft_.clear();
  falls_.resize(1);
  most_ = most;
  return news;
}

void Outlook::read(const Point& before, Token token) {
  readings_.assign(before.readings.begin(), before.readings.end());
  arena_.rewind({0, nullptr});
  Machine machine = request_->machine(arena_);
  const std::string_view text = request_->context().vocabulary->text(token);
  for (size_t index = 0; index < std::max<size_t>(text.size(), 1) && !readings_.empty(); ++index) {
    const Symbol symbol = text.empty() ? kControl + token : static_cast<uint8_t>(text[index]);
    const Reading& first = readings_[0];
    const bool is_in_json = first.frame != nullptr && !first.is_among_marks();
    // In JSON, whitespace is the layout's, and a choice is told by the byte that follows it.
    if (!first.is_in_string() && (!is_in_json || trail_.blanks.empty()) &&
        first.text.parse == nullptr) {
      const bool leaves_hole =
          first.phase == Phase::kScalar &&
          (is_whitespace(symbol) || symbol == ',' || symbol == '}' || symbol == ']');
      look(machine, readings_, trail_, leaves_hole, pending_);
    }
    if (!is_in_json || !is_whitespace(symbol)) {
      const bool is_digit = symbol >= '0' && symbol <= '9';
      if (pending_.place != 0 && pending_.options.size() > 1 && !is_digit) {
        std::string written;
        append_symbol(written, symbol);
        const auto is_it = [&](const Option& each) { return each.text.ends_with(written); };
        if (std::ranges::any_of(pending_.options, is_it)) habits_->learn(pending_.place, written);
      }
      pending_.place = 0;
    }
    step(machine, symbol, trail_, true);
  }
}

void Outlook::step(Machine& machine, Symbol symbol, Trail& trail, bool learns) {
  const Reading& first = readings_[0];
  if (const auto word = word_ended_by(first, symbol, trail); word && learns)
    habits_->learn(word->place, word->text);
  if (!is_whitespace(symbol)) {
    const Layout::Place place = learns ? blank_place(first, symbol) : Layout::kPlaces;
    if (place != Layout::kPlaces && first.frame->document->whitespace() > 0) {
      trail.layout.note(place, first.frame->depth - (place >= Layout::kBeforeBrace ? 1 : 0),
                        trail.blanks);
    }
    trail.blanks.clear();
    trail.last_byte = static_cast<char>(symbol);
  } else if (trail.blanks.size() < kLongestBlanks) {
    trail.blanks += static_cast<char>(symbol);
  }
  machine.step_symbol(readings_, symbol);
}

// Adds as much of `text` to the draft as is legal, and as fits.
void Outlook::walk(Machine& machine, std::string_view text, bool is_structure) {
  while (!text.empty() && goes_on()) {
    Symbol symbol = static_cast<uint8_t>(text[0]);
    const size_t size = text[0] == kControlByte && text.size() >= kControlSize ? kControlSize : 1;
    if (size > 1) {
      symbol = 0;
      for (const char part : text.substr(1, size - 1))
        symbol = symbol << 7U | (static_cast<uint8_t>(part) & 0x7FU);
      if (symbol >= request_->context().vocabulary->size()) return readings_.clear();
      symbol += kControl;
    }
    step(machine, symbol, ahead_, false);
    // A string with no quotes could hold the start of its own closing mark, but that was not meant.
    const auto holds_it = [](const Reading& each) {
      return each.phase == Phase::kString && each.lexer.bytes > 0 && !each.lexer.has_words();
    };
    if (is_structure && readings_.size() > 1 && !std::ranges::all_of(readings_, holds_it))
      std::erase_if(readings_, holds_it);
    if (!readings_.empty()) draft_ += text.substr(0, size);
    text.remove_prefix(size);
  }
}

void Outlook::fall(double share) {
  if (share < 1) falls_.push_back({draft_.size(), falls_.back().odds * share});
}

bool Outlook::goes_on() const {
  return !readings_.empty() && draft_.size() < most_ &&
         falls_.back().odds >= habits_->policy.least_odds;
}

void Outlook::go(std::string_view guess, double share, double end) {
  Machine machine = request_->machine(arena_);
  bool leaves_hole = end > 0;
  fall(share);
  if (request_->point().is_thinking()) draft_ += guess;
  walk(machine, guess, !leaves_hole);
  if (leaves_hole) fall(end);
  while (goes_on()) {
    look(machine, readings_, ahead_, std::exchange(leaves_hole, false), sight_);
    const auto is_rare = [](const Option& each) { return each.role == Role::kRare; };
    if (sight_.hole == Hole::kText || sight_.options.empty() ||
        (sight_.hole != Hole::kNone && std::ranges::all_of(sight_.options, is_rare)))
      return;
    const auto [option, own] = habits_->likeliest(sight_);
    // Beside a hole, an option is the start of another kind of value.
    const bool has_hole = sight_.hole != Hole::kNone;
    const size_t typed = has_hole ? 0 : sight_.typed;
    if (option->text.empty()) stop(own);
    if (option->text.size() <= typed) break;
    fall(has_hole ? own / 2 : own);
    walk(machine, std::string_view(option->text).substr(typed), true);
  }
  sight_.options.clear();
  sight_.hole = Hole::kNone;
}

void Outlook::stop(double share) {
  const Context& context = request_->context();
  fall(share);
  append_symbol(draft_,
                kControl + (context.is_stop(habits_->stop) ? habits_->stop : context.stops[0]));
}

std::vector<double> Outlook::odds_of(std::span<const int64_t> tokens) const {
  const Vocabulary& vocabulary = *request_->context().vocabulary;
  std::vector<double> odds;
  auto fall = falls_.begin();
  double each = 1;
  size_t at = 0;
  for (const int64_t token : tokens) {
    if (token < 0 || token >= vocabulary.size() || at >= draft_.size()) break;
    at += draft_[at] == kControlByte ? kControlSize
                                     : vocabulary.text(static_cast<Token>(token)).size();
    while (fall + 1 != falls_.end() && (fall + 1)->at < at) ++fall;
    each *= habits_->policy.each_token;
    if (each * fall->odds < habits_->policy.least_odds) break;
    odds.push_back(each * fall->odds);
  }
  return odds;
}

}  // namespace matcher
