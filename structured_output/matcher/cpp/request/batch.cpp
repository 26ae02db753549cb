#include "request/batch.h"

#include <unordered_set>

namespace matcher {
namespace {

constexpr size_t kMaxRows = size_t{1} << 24U;

}  // namespace

Batch::Batch(size_t requests, std::vector<std::vector<int64_t>> drafts)
    : drafts_(std::move(drafts)) {
  require(drafts_.empty() || drafts_.size() == requests, "each request needs a draft");
  for (const auto& draft : drafts_) rows_each_ = std::max(rows_each_, draft.size() + 1);
  require(requests <= kMaxRows / rows_each_, "the batch has too many rows");
  masks_.resize(requests * rows_each_);
}

void Batch::add(size_t index, const std::shared_ptr<Request>& request) {
  MaskPtr& first_row = masks_.at(index * rows_each_);
  if (!cache_) cache_ = request->context().cache;
  if (drafts_.empty() || drafts_[index].empty()) {
    const std::unique_lock guard(request->lock, std::try_to_lock);
    if (guard.owns_lock()) first_row = request->ready_mask();
  }
  if (!first_row) misses_.push_back({index, request, &request->point()});
}

void Batch::compute() {
  const std::scoped_lock guard(lock_);
  if (is_computed_) return;
  ask_followers();
  for (const auto& [index, request, point] : misses_) {
    const std::scoped_lock own(request->lock);
    request->fill(*point, drafts_.empty() ? std::span<const int64_t>() : drafts_[index],
                  std::span(masks_).subspan(index * rows_each_, rows_each_));
  }
  if (cache_) cache_->counts.served += masks_.size() - std::ranges::count(masks_, nullptr);
  is_computed_ = true;
}

// Asks for all the first rows at once. What is left out here is asked for later, by itself.
void Batch::ask_followers() {
  std::unordered_set<const Request*> met;
  std::unordered_set<Hash, HashHasher> keys;
  std::vector<std::unique_lock<std::mutex>> guards;
  std::vector<Follower::Question> questions;
  std::vector<const Miss*> askers;
  for (const Miss& miss : misses_) {
    Request& request = *miss.request;
    if (!request.has_follower() || miss.point->readings.empty() || !met.insert(&request).second)
      continue;
    // Waiting for one lock while holding others could deadlock with another batch.
    std::unique_lock guard(request.lock, std::try_to_lock);
    if (!guard.owns_lock()) continue;
    if (!keys.insert(request.follower_key(*miss.point)).second) continue;
    if (auto question = request.question_at(*miss.point)) {
      questions.push_back(std::move(*question));
      askers.push_back(&miss);
      guards.push_back(std::move(guard));
    }
  }
  if (questions.empty()) return;
  std::vector<Follower::Answer> answers = questions[0].follower->ask(questions);
  for (size_t index = 0; index < askers.size(); ++index) {
    askers[index]->request->take_answer(*askers[index]->point, std::move(answers.at(index)));
  }
}

}  // namespace matcher
