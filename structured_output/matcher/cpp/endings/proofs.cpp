#include "endings/proofs.h"

#include <unordered_set>

#include "endings/finder.h"

namespace matcher {
namespace {

constexpr int64_t kProofFuel = 10'000'000;
// More than it takes to make one item or key differ from a million others.
constexpr Cost kInventionCost = 24;
constexpr uint32_t kManyParts = 200;

// Whether some key, string or number in its parts is open to very many values.
bool has_varied_parts(const Container& outermost) {
  std::vector<const Container*> waiting{&outermost};
  std::unordered_set<const Value*> seen;
  const auto is_varied = [](const Lexeme* lexeme) {
    if (!lexeme->pattern) return lexeme->words.size() > kManyParts;
    // A pattern of `true`, `false` and `null` is short, and starts with no range of characters.
    const Expression& start = *lexeme->pattern->start();
    return start.longest > std::string_view("false").size() ||
           std::ranges::any_of(start.edges().list,
                               [](const Edge& edge) { return edge.last > edge.first; });
  };
  const auto visit = [&](const Value* value) {
    if (cost_of(value) >= kDead || !seen.insert(value).second) return false;
    waiting.insert(waiting.end(), value->containers.begin(), value->containers.end());
    return std::ranges::any_of(value->strings, is_varied) ||
           std::ranges::any_of(value->scalars, is_varied);
  };
  while (!waiting.empty()) {
    const Container& container = *waiting.back();
    waiting.pop_back();
    if (container.has_extras) return true;
    for (const Member& member : container.members) {
      if (visit(member.value)) return true;
    }
    for (const ArrayState& state : container.states) {
      if (std::ranges::any_of(state.steps, visit, &ArrayState::Step::value)) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<bool> prove_container(const Vocabulary& vocabulary, const Document& document,
                                    Container& container, std::vector<Token> controls) {
  if (container.cost >= kDead) return false;
  const Program program{.controls = std::move(controls)};
  Arena arena;
  Machine machine(program, vocabulary.reach(), Machine::Mode::kTrial, Scratch::of_this_thread(),
                  arena);
  const Speller speller(vocabulary, {}, nullptr);
  EndingFinder finder(speller);
  Fuel fuel{kProofFuel};
  std::vector<Reading> starts = machine.start_inside(document, container);
  std::ranges::sort(starts, {}, [&](const Reading& each) { return machine.cost(each); });
  const Ending* ending = nullptr;
  for (size_t index = 0; ending == nullptr && index < starts.size(); ++index) {
    ending = finder.find(machine, starts[index], EndingFinder::kWhole, fuel);
  }
  if (ending != nullptr) {
    container.proven_cost = Cost{ending->bytes} + container.form->opening.cost;
  } else if (fuel.is_spent() && !container.needs_search && container.least > kManyParts &&
             has_varied_parts(container)) {
    // The search ran out of fuel only because the container needs very many parts, and those have
    // plenty of values. Assume that it can be written.
    container.proven_cost = add(container.cost, times(container.least, kInventionCost));
  } else {
    container.proven_cost = kDead;
    if (fuel.is_spent()) return std::nullopt;
  }
  return container.proven_cost < kDead;
}

}  // namespace matcher
