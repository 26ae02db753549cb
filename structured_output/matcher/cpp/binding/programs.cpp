// Building documents and programs from Python. Every index is checked here.
#include "binding/binding.h"
#include "endings/proofs.h"
#include "endings/savings.h"
#include "program/program.h"

namespace matcher::binding {
namespace {

// Python names values, lexemes and containers by their numbers.
class DocumentBuilder {
 public:
  DocumentBuilder(uint32_t values, uint32_t whitespace)
      : document_(std::make_shared<Document>(values, whitespace)) {}

  size_t form(std::array<std::shared_ptr<Automaton>, 5> marks, bool has_escapes) {
    forms_.push_back(&document().add_form(Form::of_marks(std::move(marks), has_escapes)));
    return forms_.size() - 1;
  }

  size_t pattern(Limit form, std::shared_ptr<Automaton> automaton, Limit longest,
                 bool any_spelling) {
    return add(document().add_pattern(form_at(form, &kJsonString), std::move(automaton),
                                      longest.value_or(kNoLimit), any_spelling, std::nullopt));
  }

  size_t scalar(Limit form, std::shared_ptr<Automaton> automaton,
                std::optional<Multiples> multiples) {
    return add(document().add_pattern(form_at(form, &kJsonScalar), std::move(automaton), kNoLimit,
                                      false, std::move(multiples)));
  }

  size_t words(const Vocabulary& vocabulary, Limit form, const nb::iterable& texts) {
    std::vector<std::u32string> all;
    for (const nb::handle text : texts) all.push_back(code_points(text));
    Lexeme& list = document().add_words(form_at(form, &kJsonString), std::move(all));
    prefer_few_tokens(vocabulary, list);
    return add(list);
  }

  void lexemes(uint32_t index, const Indices& strings, const Indices& scalars) {
    Value& value = document().value(index);
    for (const uint32_t number : strings) value.strings.push_back(lexemes_.at(number));
    for (const uint32_t number : scalars) {
      require(lexemes_.at(number)->pattern != nullptr, "a scalar must be a pattern");
      value.scalars.push_back(lexemes_.at(number));
    }
    const auto has_multiples = [](const Lexeme* lexeme) { return lexeme->multiples.has_value(); };
    require(std::ranges::none_of(value.strings, has_multiples), "a string cannot be a multiple");
  }

  using State = std::pair<bool, std::vector<std::pair<uint32_t, uint32_t>>>;
  size_t array(Limit form, uint32_t owner, uint32_t least, Limit most, const Indices& checks,
               bool needs_search, const std::vector<State>& states, bool items_differ,
               bool needs_a_repeat) {
    const Form& own = form_at(form, &kJsonArray);
    require(!own.has_keys(), "that is not the form of an array");
    require(!states.empty(), "an array needs a state");
    std::vector<ArrayState> built;
    for (const auto& [can_close, steps] : states) {
      ArrayState state{.can_close = can_close};
      for (const auto& [item, next] : steps) {
        require(next >= built.size() && next < states.size(), "a step must lead onward");
        state.steps.push_back({value(item), next});
      }
      built.push_back(std::move(state));
    }
    ++unfinished_;
    Container& array = container(own, owner, least, most, checks, needs_search);
    array.states = std::move(built);
    array.items_differ = items_differ;
    array.needs_a_repeat = needs_a_repeat;
    --unfinished_;
    return document().containers().size() - 1;
  }

  using Named = std::tuple<nb::str, Limit, bool, Limit>;
  using Unnamed = std::tuple<uint32_t, uint32_t, Limit>;
  size_t object(Limit form, uint32_t owner, uint32_t least, Limit most, const Indices& checks,
                bool needs_search, const std::vector<Named>& members,
                const std::vector<Unnamed>& extras, uint8_t order, bool needs_a_breach) {
    require(order <= static_cast<uint8_t>(Order::kAny), "there is no such order");
    require(form_at(form, &kJsonObject).has_keys(), "that is not the form of an object");
    ++unfinished_;
    Container& object =
        container(form_at(form, &kJsonObject), owner, least, most, checks, needs_search);
    object.order = static_cast<Order>(order);
    object.needs_a_breach = needs_a_breach;
    std::vector<std::pair<std::u32string, Member>> named;
    named.reserve(members.size());
    for (const auto& [name, own, required, breaching] : members) {
      named.emplace_back(code_points(name), Member{value(own), value(breaching), required});
    }
    Document::set_members(object, std::move(named));
    for (const auto& [keys, own, breaching] : extras) {
      const Lexeme* lexeme = lexemes_.at(keys);
      require(!lexeme->multiples, "a key cannot be a multiple");
      require(lexeme->form->has_escapes == object.form->has_escapes, "the keys have another form");
      object.extras.push_back({{.value = value(own),
                                .breaching = value(breaching),
                                .key_cost = key_cost_of(object, lexeme->cost)},
                               lexeme});
    }
    --unfinished_;
    return document().containers().size() - 1;
  }

  void seal() {
    require(unfinished_ == 0, "an array or an object was refused");
    document().seal();
    is_sealed_ = true;
  }

  std::optional<bool> prove(const Vocabulary& vocabulary, size_t index,
                            std::vector<Token> controls) {
    require(is_sealed_, "seal the document first");
    // No other thread can reach the document through this builder meanwhile.
    std::shared_ptr<Document> own = std::move(document_);
    require(own != nullptr && index < own->containers().size(), "there is no such container");
    std::optional<bool> is_possible;
    {
      const OffGil off_gil;
      is_possible =
          prove_container(vocabulary, *own, own->containers()[index], std::move(controls));
    }
    document_ = std::move(own);
    return is_possible;
  }

  std::shared_ptr<Document> finish(const Vocabulary& vocabulary) {
    require(is_sealed_ && document_ != nullptr, "seal the document first");
    count_savings(vocabulary, *document_);
    return std::move(document_);
  }

 private:
  Document& document() {
    require(document_ != nullptr, "the document is finished");
    is_sealed_ = false;
    return *document_;
  }
  const Value* value(Limit index) { return index ? &document().value(*index) : nullptr; }
  [[nodiscard]] const Form& form_at(Limit number, const Form* json) const {
    return *(number ? forms_.at(*number) : json);
  }
  size_t add(const Lexeme& lexeme) {
    lexemes_.push_back(&lexeme);
    return lexemes_.size() - 1;
  }
  Container& container(const Form& form, uint32_t owner, uint32_t least, Limit most,
                       const Indices& checks, bool needs_search) {
    std::vector<const Value*> values;
    for (const uint32_t check : checks) values.push_back(value(check));
    Container& added = document().add_container(form, document().value(owner));
    added.least = least;
    added.most = most.value_or(kNoLimit);
    added.checks = std::move(values);
    added.needs_search = needs_search || !checks.empty();
    return added;
  }

  std::shared_ptr<Document> document_;
  std::vector<const Form*> forms_;
  std::vector<const Lexeme*> lexemes_;
  bool is_sealed_ = false;
  // Containers that were refused half way.
  size_t unfinished_ = 0;
};

using Text = std::variant<std::shared_ptr<Automaton>, std::shared_ptr<Grammar>>;

void make_program(Program* self, const std::optional<Text>& text,
                  const std::vector<std::shared_ptr<Document>>& documents,
                  std::vector<Token> controls, bool takes_whole_tokens) {
  Program program{.documents = {documents.begin(), documents.end()},
                  .controls = std::move(controls),
                  .takes_whole_tokens = takes_whole_tokens};
  if (text && text->index() == 1) program.grammar = std::get<1>(*text);
  if (text) program.text = program.grammar ? program.grammar->automaton() : std::get<0>(*text);
  require(std::ranges::none_of(documents,
                               [](auto& each) { return !each || each->root().cost >= kDead; }),
          "a document holds no value");
  require(!program.text || is_live(program.text->start()), "the text is impossible");
  require(program.text || documents.empty() || !documents[0]->is_styled(),
          "a document with marks must stand in a text");
  std::construct_at(self, std::move(program));
}

std::optional<Cost> cost_or_none(Cost cost) {
  return cost < kDead ? std::optional(cost) : std::nullopt;
}

}  // namespace

void bind_programs(nb::module_& module) {
  using Range = std::pair<std::string, std::string>;
  nb::class_<Multiples>(module, "Multiples")
      .def(
          "__init__",
          [](Multiples* self, uint64_t step, std::vector<uint64_t> off_steps, uint32_t places,
             const Range& positive, const Range& negative, Limit digits) {
            new (self)
                Multiples(step, std::move(off_steps), places, {positive.first, positive.second},
                          {negative.first, negative.second}, digits);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Document>(module, "Document")
      .def_prop_ro("bytes", &Document::bytes)
      .def_prop_ro("cost", [](const Document& self) { return cost_or_none(self.root().cost); });
  nb::class_<DocumentBuilder>(module, "DocumentBuilder")
      .def(nb::init<uint32_t, uint32_t>())
      .def("form", &DocumentBuilder::form)
      .def("scalar", &DocumentBuilder::scalar)
      .def("pattern", &DocumentBuilder::pattern)
      .def("words", &DocumentBuilder::words)
      .def("lexemes", &DocumentBuilder::lexemes)
      .def("array", &DocumentBuilder::array)
      .def("object", &DocumentBuilder::object)
      .def("seal", &DocumentBuilder::seal)
      .def("prove", &DocumentBuilder::prove)
      .def("finish", &DocumentBuilder::finish);
  nb::class_<Program>(module, "Program")
      .def("__init__", make_program)
      .def_prop_ro("cost", [](const Program& self) {
        if (self.text) return Cost{self.text->start()->distance().bytes};
        return self.documents.empty() ? 0 : self.documents[0]->root().cost;
      });
}

}  // namespace matcher::binding
