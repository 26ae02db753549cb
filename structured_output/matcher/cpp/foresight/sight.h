// The ways in which an output's structure can go on from one state.
//
// Structure is what a constraint lists: punctuation, names, enum values and whitespace. What a
// model makes up, such as the text of a string, is a hole.
#pragma once

#include <string>

#include "foresight/layout.h"
#include "machine/machine.h"

namespace matcher {

// The likeliest first, roughly. Python has a weight for each.
enum class Role : uint8_t {
  kRequiredKey,
  kBlank,    // Whitespace where it is optional, but usual.
  kNextKey,  // The comma before an optional key that the schema has later.
  kPlain,
  kLaterKey,
  kNextItem,
  kSkippedKey,
  kRare,  // Such as null, or an empty array.
};

constexpr size_t kRoles = 8;

enum class Hole : uint8_t { kNone, kString, kNumber, kText };

// In these texts, a control token is this byte and then its id, in three bytes of seven bits.
constexpr char kControlByte = '\xFF';
constexpr size_t kControlSize = 4;
void append_symbol(std::string& text, Symbol symbol);

struct Option {
  // Empty for the end of the output.
  std::string text;
  Role role = Role::kPlain;
  // For a key: how many others the schema offers before it.
  int rank = 0;
};

struct Sight {
  // Equal for the same choice in any output. It is 0 for one that must not be learnt.
  uint64_t place = 0;
  // How many bytes of the options, or of the hole, have been written.
  uint32_t typed = 0;
  std::vector<Option> options;
  Hole hole = Hole::kNone;
};

// What the readings do not tell about the text so far.
struct Trail {
  Layout layout;
  // By depth: the place in the schema's order of an object's last key.
  std::vector<uint32_t> last_keys;
  // The whitespace that the text ends with.
  std::string blanks;
  char last_byte = 0;
  // Whether choices outside documents have a place.
  bool learns_text = false;
};

// With `leaves_hole`, the ways to end the string or the number that is under way.
void look(Machine& machine, std::span<const Reading> readings, const Trail& trail, bool leaves_hole,
          Sight& sight);

struct Word {
  uint64_t place;
  std::string text;
};

// The listed key or value that `symbol` ends, if it ends one. It notes a key in `trail`.
std::optional<Word> word_ended_by(const Reading& reading, Symbol symbol, Trail& trail);

// Where in JSON's punctuation whitespace stands that `symbol` follows. `kPlaces` for nowhere.
Layout::Place blank_place(const Reading& reading, Symbol symbol);

}  // namespace matcher
