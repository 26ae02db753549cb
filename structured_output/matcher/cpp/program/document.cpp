#include "program/document.h"

namespace matcher {
namespace {

constexpr uint32_t kMaxValues = 1U << 22U;
constexpr uint32_t kMaxWhitespace = 255;

void measure_words(Lexeme& lexeme) {
  require(std::ranges::adjacent_find(lexeme.words) == lexeme.words.end(), "a word is repeated");
  for (const std::u32string& word : lexeme.words) {
    uint32_t bytes = 0;
    for (const char32_t code : word) bytes += width(code, lexeme.form->has_escapes);
    lexeme.word_bytes.push_back(bytes);
    lexeme.cost = std::min<Cost>(lexeme.cost, bytes);
  }
}

size_t bytes_of(const Lexeme& lexeme) {
  size_t bytes = sizeof(Lexeme);
  for (const auto& word : lexeme.words)
    bytes += sizeof(char32_t*) * 7 + word.size() * sizeof(char32_t);
  return bytes;
}

}  // namespace

Document::Document(uint32_t values, uint32_t whitespace) : whitespace_(whitespace) {
  require(values > 0 && values <= kMaxValues, "the number of values is out of range");
  require(whitespace <= kMaxWhitespace, "too much whitespace");
  values_.resize(values);
  for (uint32_t index = 0; index < values; ++index) values_[index].index = index;
  starts_.insert_all(kValueStarts);
}

const Form& Document::add_form(Form form) {
  if (!std::exchange(is_styled_, true)) starts_ = {};
  for (const Mark* mark : {&form.opening, &form.closing, &form.first, &form.next}) {
    starts_.insert(bytes_after(*mark->start()));
  }
  return forms_.emplace_back(std::move(form));
}

const Lexeme& Document::add_pattern(const Form& form, std::shared_ptr<Automaton> pattern,
                                    uint32_t longest, bool any_spelling,
                                    std::optional<Multiples> multiples) {
  require(pattern && pattern->start() != nullptr && pattern->start()->is_text,
          "a pattern must be a finished automaton over text");
  Lexeme& lexeme = lexemes_.emplace_back();
  const Length shortest = pattern->start()->distance();
  if (!shortest.is_dead() && shortest.characters <= longest) lexeme.cost = shortest.bytes;
  if (multiples && lexeme.cost < kDead) {
    lexeme.cost = std::min(multiples->distance(""), add(multiples->distance("-"), 1));
  }
  lexeme.form = &form;
  lexeme.pattern = std::move(pattern);
  lexeme.longest = longest;
  lexeme.any_spelling = any_spelling;
  lexeme.multiples = std::move(multiples);
  return lexeme;
}

Lexeme& Document::add_words(const Form& form, std::vector<std::u32string> words) {
  Lexeme& lexeme = lexemes_.emplace_back();
  std::ranges::sort(words);
  lexeme.form = &form;
  lexeme.words = std::move(words);
  measure_words(lexeme);
  return lexeme;
}

Container& Document::add_container(const Form& form, Value& owner) {
  Container& container = containers_.emplace_back();
  container.owner = &owner;
  container.form = container.names.form = &form;
  container.is_object = form.has_keys();
  owner.containers.push_back(&container);
  return container;
}

void Document::set_members(Container& object,
                           std::vector<std::pair<std::u32string, Member>> members) {
  for (uint32_t index = 0; index < members.size(); ++index) members[index].second.position = index;
  std::ranges::sort(members, {}, [](const auto& pair) -> const auto& { return pair.first; });
  for (auto& [name, member] : members) {
    object.names.words.push_back(std::move(name));
    object.members.push_back(member);
  }
  measure_words(object.names);
  for (size_t index = 0; index < members.size(); ++index) {
    object.members[index].key_cost = key_cost_of(object, object.names.word_bytes[index]);
  }
}

// These conditions keep the machine from looping for ever without reading a symbol.
void Document::check_forms() const {
  for (const Value& value : values_) {
    for (const Lexeme* string : value.strings) {
      require(string->form->is_styled() == is_styled_ && !string->form->has_keys() &&
                  !string->form->closing.may_be_empty(),
              "that is not the form of a string");
    }
    for (const Lexeme* scalar : value.scalars) {
      require(scalar->form->is_styled() == is_styled_ && !scalar->form->has_escapes,
              "that is not the form of a scalar");
    }
  }
  for (const Container& container : containers_) {
    const Form& form = *container.form;
    require(form.is_styled() == is_styled_ && !form.next.may_be_empty() &&
                !(form.opening.may_be_empty() && form.first.may_be_empty()),
            "that is not the form of an array or an object");
  }
}

void Document::count_bytes() {
  bytes_ = sizeof(Document) + values_.size() * (sizeof(Value) + 32) + forms_.size() * sizeof(Form);
  for (const Lexeme& lexeme : lexemes_) bytes_ += bytes_of(lexeme);
  for (const Container& container : containers_) {
    bytes_ += sizeof(Container) + bytes_of(container.names) +
              container.members.size() * (sizeof(Member) + 8) +
              container.extras.size() * sizeof(Extra) +
              container.states.size() * (sizeof(ArrayState) + 48);
  }
}

}  // namespace matcher
