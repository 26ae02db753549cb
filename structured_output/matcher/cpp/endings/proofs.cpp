#include "endings/proofs.h"

#include "endings/finder.h"

namespace matcher {
namespace {

constexpr int64_t kProofFuel = 10'000'000;
// More than it takes to make one item or key differ from a million others.
constexpr Cost kInventionCost = 24;
constexpr uint32_t kManyParts = 200;

}  // namespace

bool prove_container(const Vocabulary& vocabulary, const Document& document, Container& container) {
  if (container.cost >= kDead) return false;
  Program program;
  if (document.syntax().quote >= kControl) program.controls = {document.syntax().quote - kControl};
  Arena arena;
  Machine machine(program, vocabulary.reach(), Machine::Mode::kTrial, Scratch::of_this_thread(),
                  arena);
  EndingFinder finder(vocabulary, {}, nullptr);
  Fuel fuel{kProofFuel};
  const Ending* ending = finder.find(machine, machine.start_inside(document, container), fuel);
  if (ending != nullptr) {
    container.proven_cost = Cost{ending->bytes} + 1;
  } else if (fuel.is_spent() && !container.needs_search && container.least > kManyParts) {
    // Too long to write out, and no sign of running short of values on the way.
    container.proven_cost = add(container.cost, times(container.least, kInventionCost));
  } else {
    container.proven_cost = kDead;
  }
  return container.proven_cost < kDead;
}

}  // namespace matcher
