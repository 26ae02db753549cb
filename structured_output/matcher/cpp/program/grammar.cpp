#include "program/grammar.h"

#include <map>
#include <queue>
#include <unordered_set>

namespace matcher {
namespace {

constexpr size_t kMaxGrammarBytes = size_t{512} << 20U;
constexpr size_t kTableEntryBytes = 64;
// `reaches_wide` gives up after this many states, and answers true, which is always safe.
constexpr size_t kMaxWideSearch = 10'000;

// Calls `visit` with each rule that can start in a state, and with the state after that rule.
template <class Visit>
void for_each_called(const Expression& state, Visit visit) {
  for (const Edge& edge : state.edges().from(kRule)) {
    if (is_live(edge.target)) visit(edge.first - kRule, edge.target);
  }
}

bool has_a_word_character(const Edge& edge) {
  for (Symbol code = edge.first; code <= std::min(edge.last, 0x7FU); ++code) {
    if (is_word_character(code)) return true;
  }
  return false;
}

}  // namespace

const Item& ItemSet::widest() const {
  const Item* best = known_widest.load(std::memory_order_acquire);
  if (best != nullptr) return *best;
  best = &*std::ranges::max_element(
      items, {}, [](const Item& item) { return item.rest->widest_run().breadth(); });
  known_widest.store(best, std::memory_order_release);
  return *best;
}

Grammar::Grammar(std::shared_ptr<Automaton> automaton, std::vector<const Expression*> bodies,
                 std::vector<uint32_t> max_tokens)
    : automaton_(std::move(automaton)),
      bodies_(std::move(bodies)),
      max_tokens_(std::move(max_tokens)) {
  require(!bodies_.empty() && bodies_.size() >= automaton_->rule_count(), "a rule has no body");
  require(std::ranges::all_of(bodies_, is_live), "a rule cannot end");
  require(max_tokens_.size() == bodies_.size(), "each rule needs a limit");
  for (size_t rule = 0; rule < bodies_.size(); ++rule) {
    require(max_tokens_[rule] == kNoLimit || bodies_[rule]->is_text, "only text can have a limit");
  }
  start_ = &compute_predicted(std::array<uint32_t, 1>{0});
}

void Grammar::account(size_t entries) {
  Deadline::check(entries);
  entries_ += entries;
  const size_t bytes = arena_.bytes() + entries_ * kTableEntryBytes;
  bytes_.store(bytes, std::memory_order_relaxed);
  if (bytes > kMaxGrammarBytes) throw LimitError("the grammar needs too many states");
}

const ItemSet& Grammar::compute_predicted(std::span<const uint32_t> calls) {
  const std::scoped_lock guard(lock_);
  Hash key;
  for (const uint32_t rule : calls) key.add(rule);
  if (const auto found = predicted_.find(key); found != predicted_.end()) return *found->second;
  account(1);
  Prediction& prediction = predictions_.emplace_back();
  for (uint32_t call = 0; call < calls.size(); ++call) predict(prediction, call, calls[call]);
  std::vector<Item> items;
  items.reserve(prediction.rules.size());
  for (const auto& [rule, unused] : prediction.rules) items.push_back({rule, bodies_[rule]});
  for (const Item& item : items) {
    for_each_called(*item.rest, [&](uint32_t first, const Expression* rest) {
      prediction.rules.at(first).users.emplace_back(item.rule, rest);
      account(1);
    });
  }
  return *(predicted_[key] = &intern(prediction, std::move(items), false));
}

// Finds the rules that `called` can begin with, and for each the shortest way on to its end.
void Grammar::predict(Prediction& prediction, uint32_t call, uint32_t called) {
  using Rank = std::pair<Cost, uint32_t>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue;
  queue.emplace(0, called);
  while (!queue.empty()) {
    Deadline::check();
    const Rank next = queue.top();
    queue.pop();
    std::vector<Return>& returns = prediction.rules[next.second].returns;
    if (!returns.empty() && returns.back().call == call) continue;
    returns.push_back({call, next.first});
    account(1);
    for_each_called(*bodies_[next.second], [&](uint32_t first, const Expression* rest) {
      queue.emplace(add(next.first, rest->distance().bytes), first);
    });
  }
}

const ItemSet* Grammar::compute_after(const ItemSet& set, Symbol symbol) {
  thread_local std::vector<Item> items;
  items.clear();
  // A character past ASCII has no slot, but thousands of them lead to the same items.
  Hash key = Hash().add(set.id).add(UINT64_MAX);
  for (const Item& item : set.items) {
    const Edges& edges = item.rest->edges();
    if (symbol >= 0x80 && symbol < kControl && edges.wide_target == nullptr) continue;
    const Expression* rest = edges.target(symbol);
    if (!is_live(rest)) continue;
    items.push_back({item.rule, rest, {}, item.tokens});
    key.add(item.rule, item.tokens).add(rest->id);
  }
  if (items.empty()) return nullptr;
  const std::scoped_lock guard(lock_);
  if (const auto found = sets_.find(key); found != sets_.end()) return found->second;
  std::unordered_set<uint32_t> ended;
  for (size_t index = 0; index < items.size(); ++index) {
    if (!items[index].rest->nullable || !ended.insert(items[index].rule).second) continue;
    for (const auto& [user, rest] : set.prediction->rules.at(items[index].rule).users) {
      items.push_back({user, rest});
    }
  }
  const ItemSet& next = intern(*set.prediction, items);
  account(1);
  return sets_[key] = &next;
}

const ItemSet& Grammar::after_token(const ItemSet& set) {
  std::vector<Item> items(set.items.begin(), set.items.end());
  for (Item& item : items) {
    if (max_tokens_[item.rule] == kNoLimit || item.tokens == max_tokens_[item.rule]) continue;
    if (++item.tokens == max_tokens_[item.rule]) item.rest = automaton_->shortest_texts(item.rest);
  }
  const std::scoped_lock guard(lock_);
  return intern(*set.prediction, std::move(items));
}

const ItemSet& Grammar::intern(const Prediction& prediction, std::vector<Item> items,
                               bool has_text) {
  const auto order = [](const Item& item) { return std::pair(item.rule, item.rest->id); };
  std::ranges::sort(items, {}, order);
  items.erase(std::ranges::unique(items, {}, order).begin(), items.end());
  Hash key = Hash().add(prediction.id).add(has_text ? 1 : 0);
  for (const Item& item : items) key.add(item.rule, item.tokens).add(item.rest->id);
  if (const auto found = sets_.find(key); found != sets_.end()) return *found->second;

  account(1);
  std::map<uint32_t, Cost> cheapest;
  for (Item& item : items) {
    item.returns = prediction.rules.at(item.rule).returns;
    Deadline::check(item.returns.size());
    for (const auto [call, onward] : item.returns) {
      Cost& cost = cheapest.try_emplace(call, kDead).first->second;
      cost = std::min(cost, add(item.rest->distance().bytes, onward));
    }
  }
  std::vector<Return> returns;
  returns.reserve(cheapest.size());
  for (const auto [call, cost] : cheapest) returns.push_back({call, cost});
  std::erase_if(items, [](const Item& item) { return item.rest->edges().list.empty(); });

  ItemSet& set = *std::construct_at(arena_.reserve<ItemSet>(1));
  set.grammar = this;
  set.prediction = &prediction;
  set.id = fresh_id();
  set.items = arena_.copy<Item>(items);
  set.returns = arena_.copy<Return>(returns);
  set.counts_tokens = has_text && std::ranges::any_of(items, [&](const Item& item) {
                        return max_tokens_[item.rule] != kNoLimit;
                      });
  describe(set);
  return *(sets_[key] = &set);
}

// Fills in what can be read off the edges of a set's items.
void Grammar::describe(ItemSet& set) {
  std::vector<uint32_t> calls;
  for (const Item& item : set.items) {
    for (const Edge& edge : item.rest->edges().list) {
      if (!is_live(edge.target)) continue;
      if (edge.first >= kRule) {
        calls.push_back(edge.first - kRule);
        continue;
      }
      set.last_symbol = std::max(set.last_symbol.value_or(0), edge.last);
      set.has_documents = set.has_documents || edge.first >= kCall;
      if (edge.first < 0x80) set.bytes.insert(edge.first, std::min(edge.last, 0x7FU));
      if (edge.first < kControl && edge.last >= 0x80) set.bytes.words[3] = UINT64_MAX;
    }
    set.reaches_wide = set.reaches_wide || reaches_wide(item.rest);
  }
  std::ranges::sort(calls);
  calls.erase(std::ranges::unique(calls).begin(), calls.end());
  set.calls = arena_.copy<uint32_t>(calls);
  set.known_after_ascii = slots(set.bytes.ascii_below(0x80));
  set.known_after_call = slots(calls.size());
}

std::span<ItemSet::Slot> Grammar::slots(size_t count) {
  ItemSet::Slot* first = arena_.reserve<ItemSet::Slot>(count);
  std::uninitialized_value_construct_n(first, count);
  return {first, count};
}

// Whether a character past ASCII can come at once, or after some word characters. It both enters
// and skips each rule that is called, so it errs towards true.
bool Grammar::reaches_wide(const Expression* start) {
  if (const auto known = reaches_wide_.find(start); known != reaches_wide_.end())
    return known->second;
  std::vector<const Expression*> order{start};
  std::unordered_set<const Expression*> seen{start};
  bool found = false;
  const auto reach = [&](const Expression* state) {
    const auto known = reaches_wide_.find(state);
    if (known == reaches_wide_.end() && seen.insert(state).second) order.push_back(state);
    found = found || (known != reaches_wide_.end() && known->second);
  };
  for (size_t index = 0; index < order.size() && !found; ++index) {
    const Edges& edges = order[index]->edges();
    Deadline::check(1 + edges.list.size());
    const auto is_wide = [&](const Edge& edge) {
      return edge.first < kControl &&
             !(automaton_->has_odd_cases() && are_odd_cases(edge.first, edge.last));
    };
    found = std::ranges::any_of(edges.from(0x80), is_wide) || index > kMaxWideSearch;
    for (const Edge& edge : edges.list) {
      if (edge.first >= kRule) reach(bodies_[edge.first - kRule]);
      if (edge.first >= kRule || has_a_word_character(edge)) reach(edge.target);
    }
  }
  // A search that fails has settled every state that it met.
  order.resize(found ? 1 : order.size());
  for (const Expression* state : order) reaches_wide_.emplace(state, found);
  account(order.size());
  return found;
}

}  // namespace matcher
