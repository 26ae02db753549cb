// One point in an output. Points never change, so forks, drafts and rollbacks only point at them.
#pragma once

#include "endings/speller.h"
#include "machine/state.h"

namespace matcher {

struct Point {
  static constexpr uint32_t kAnswering = UINT32_MAX;
  static constexpr uint16_t kPastOpening = UINT16_MAX;

  // The point before the last token.
  const Point* previous = nullptr;
  // The same, but null at the start of the answer, so that bad words and backends see the answer
  // alone. If a token ends the marker and goes on, its rest is in this chain as separate tokens.
  const Point* earlier = nullptr;
  std::span<const Reading> readings;
  // An ending that is known to fit, where the budget is tight or only a search can find one.
  const Ending* ending = nullptr;
  // A hash of the tokens along `earlier`, and their number.
  uint64_t history = 0;
  uint32_t depth = 0;
  Token token = 0;
  // The tokens that count against the budget.
  int32_t length = 0;
  // While the model thinks, the state of the marker.
  uint32_t marker = kAnswering;
  // While the output may yet turn out to open the thinking, the state of the opening. The answer is
  // followed beside it. Once the answer cannot start so, the point counts as thinking.
  uint16_t opening = kPastOpening;
  // Between the thinking and the answer, how many line breaks may still come.
  uint8_t gap = 0;
  bool has_stopped = false;
  bool was_forced = false;

  [[nodiscard]] bool is_thinking() const { return marker != kAnswering; }
  [[nodiscard]] bool may_open() const { return opening != kPastOpening; }
};

}  // namespace matcher
