// Building automata from Python. Every index is checked here.
#include "binding/binding.h"
#include "program/document.h"

namespace matcher::binding {
namespace {

// Python names each expression by its number.
class AutomatonBuilder {
 public:
  explicit AutomatonBuilder(bool escaped) : automaton_(std::make_shared<Automaton>(escaped)) {}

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
    own.finish(node);
    return finished;
  }

 private:
  std::shared_ptr<Automaton> automaton_;
  std::vector<const Expression*> nodes_;
};

}  // namespace

void bind_automata(nb::module_& module) {
  nb::class_<Automaton>(module, "Automaton")
      .def_prop_ro("bytes", &Automaton::bytes)
      .def_prop_ro("is_empty",
                   [](const Automaton& self) { return self.start()->distance().is_dead(); });
  using Self = AutomatonBuilder;
  nb::class_<Self>(module, "AutomatonBuilder")
      .def(nb::init<bool>())
      .def("text", &Self::text)
      .def("seq", &Self::seq)
      .def("quote", &Self::quote)
      .def("set",
           [](Self& self, const std::vector<Symbol>& bounds) {
             return self.add(self.automaton().set(bounds));
           })
      .def("call",
           [](Self& self, uint32_t index, const Document& document) {
             // A document is entered only with its first symbol.
             const Cost cost = std::max<Cost>(document.root().cost, 1);
             return self.add(cost < kDead ? self.automaton().call(index, cost, document.starts())
                                          : self.automaton().nothing());
           })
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
