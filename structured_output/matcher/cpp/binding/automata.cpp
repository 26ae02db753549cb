// Building automata from Python. Every index is checked here.
#include "binding/binding.h"
#include "program/document.h"
#include "program/grammar.h"

namespace matcher::binding {
namespace {

// What Python holds. Unlike a pointer that nanobind shares, it can be let go without the GIL.
struct AlphabetHandle {
  std::shared_ptr<const Alphabet> shared;
};

std::optional<Symbol> lacking_in(const Automaton& automaton) {
  return automaton.lacking() == kNoSymbol ? std::nullopt : std::optional(automaton.lacking());
}

// Python names each expression by its number.
class AutomatonBuilder {
 public:
  AutomatonBuilder(bool escaped, const AlphabetHandle& alphabet)
      : automaton_(std::make_shared<Automaton>(escaped, alphabet.shared)) {}

  Automaton& automaton() {
    require(automaton_ != nullptr, "the automaton is finished");
    return *automaton_;
  }
  [[nodiscard]] const Expression* at(uint32_t number) const { return nodes_.at(number); }
  [[nodiscard]] std::vector<const Expression*> at(const Indices& numbers) const {
    std::vector<const Expression*> found;
    for (const uint32_t number : numbers) found.push_back(at(number));
    return found;
  }
  size_t add(const Expression* node) {
    nodes_.push_back(node);
    return nodes_.size() - 1;
  }

  size_t text(const nb::str& value) {
    const std::u32string codes = code_points(value);
    const Expression* tail = automaton().empty();
    for (size_t index = codes.size(); index-- > 0;) {
      const Symbol code = codes[index];
      tail = automaton().concat(automaton().set(std::array{code, code + 1}), tail);
    }
    return add(tail);
  }

  size_t seq(const Indices& items) {
    const Expression* tail = automaton().empty();
    for (size_t index = items.size(); index-- > 0;)
      tail = automaton().concat(at(items[index]), tail);
    return add(tail);
  }

  size_t quote(const nb::str& source, const nb::bytes& flags) {
    const std::u32string codes = code_points(source);
    const std::span bytes(static_cast<const uint8_t*>(flags.data()), flags.size());
    // Until it is put back, no other thread can reach the automaton through this builder.
    Automaton& own = automaton();
    std::shared_ptr<Automaton> held = std::move(automaton_);
    const Expression* node = [&] {
      const OffGil off_gil;
      return own.quote(codes, bytes);
    }();
    automaton_ = std::move(held);
    return add(node);
  }

  std::shared_ptr<Automaton> finish(uint32_t start) {
    Automaton& own = automaton();
    const Expression* node = at(start);
    std::shared_ptr<Automaton> finished = std::move(automaton_);
    const OffGil off_gil;
    require(own.rule_count() == 0, "a text with rules is a grammar");
    own.finish(node);
    return finished;
  }

  std::shared_ptr<Grammar> finish_grammar(const Indices& numbers,
                                          const std::vector<Limit>& limits) {
    std::vector<uint32_t> max_tokens;
    max_tokens.reserve(limits.size());
    for (const Limit limit : limits) max_tokens.push_back(limit.value_or(kNoLimit));
    Automaton& own = automaton();
    std::vector<const Expression*> bodies = at(numbers);
    require(!bodies.empty(), "a grammar needs a rule");
    std::shared_ptr<Automaton> finished = std::move(automaton_);
    const OffGil off_gil;
    own.finish(bodies[0], bodies);
    return std::make_shared<Grammar>(std::move(finished), std::move(bodies), std::move(max_tokens));
  }

  std::optional<std::pair<uint32_t, uint32_t>> shortest(uint32_t number) {
    automaton();
    const Length length = at(number)->distance();
    if (length.is_dead()) return std::nullopt;
    return std::pair(length.characters, length.bytes);
  }

 private:
  std::shared_ptr<Automaton> automaton_;
  std::vector<const Expression*> nodes_;
};

}  // namespace

void bind_automata(nb::module_& module) {
  nb::class_<AlphabetHandle>(module, "Alphabet")
      .def("__init__", [](AlphabetHandle* self, std::vector<Symbol> gaps) {
        new (self) AlphabetHandle{std::make_shared<const Alphabet>(std::move(gaps))};
      });
  nb::class_<Automaton>(module, "Automaton")
      .def_prop_ro("lacking", lacking_in)
      .def_prop_ro("bytes", &Automaton::bytes)
      .def_prop_ro("is_empty",
                   [](const Automaton& self) { return self.start()->distance().is_dead(); });
  nb::class_<Grammar>(module, "Grammar").def_prop_ro("bytes", &Grammar::bytes);
  using Self = AutomatonBuilder;
  nb::class_<Self>(module, "AutomatonBuilder")
      .def(nb::init<bool, const AlphabetHandle&>())
      .def_prop_ro("lacking", [](Self& self) { return lacking_in(self.automaton()); })
      .def("text", &Self::text)
      .def("seq", &Self::seq)
      .def("quote", &Self::quote)
      .def("set",
           [](Self& self, const std::vector<Symbol>& bounds) {
             require(bounds.empty() || bounds.back() <= kCall,
                     "a set has only characters and tokens");
             return self.add(self.automaton().set(bounds));
           })
      .def("call",
           [](Self& self, uint32_t index, const Document& document) {
             // A document is entered only with its first symbol.
             const Cost cost = std::max<Cost>(document.root().cost, 1);
             return self.add(cost < kDead ? self.automaton().call(index, cost, document.starts())
                                          : self.automaton().nothing());
           })
      .def("rule",
           [](Self& self, uint32_t index, uint32_t characters, uint32_t bytes) {
             require(characters <= bytes && (characters > 0 || bytes == 0), "that is no length");
             return self.add(
                 self.automaton().rule(index, {Length::capped(characters), Length::capped(bytes)}));
           })
      .def("shortest", &Self::shortest)
      .def("finish_grammar", &Self::finish_grammar)
      .def("alt",
           [](Self& self, const Indices& items) {
             return self.add(self.automaton().alt(self.at(items)));
           })
      .def("both",
           [](Self& self, const Indices& items) {
             return self.add(self.automaton().both(self.at(items)));
           })
      .def("negate", [](Self& self,
                        uint32_t item) { return self.add(self.automaton().negate(self.at(item))); })
      .def("repeat",
           [](Self& self, uint32_t item, uint32_t low, Limit high) {
             return self.add(self.automaton().repeat(self.at(item), low, high.value_or(kNoLimit)));
           })
      .def("finish", &Self::finish);
}

}  // namespace matcher::binding
