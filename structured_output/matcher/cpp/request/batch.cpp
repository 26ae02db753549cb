#include "request/batch.h"

#include <cstring>
#include <unordered_set>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace matcher {
namespace {

constexpr size_t kMaxRows = size_t{1} << 24U;
// A bitmask of more bytes than this would push the masks themselves out of the processor's cache.
constexpr size_t kStreamFromBytes = size_t{8} << 20U;

// Copies without filling the processor's cache, where the processor has a way to.
void stream(std::span<const uint32_t> from, std::span<uint32_t> to) {
  size_t done = 0;
#ifdef __SSE2__
  // NOLINTBEGIN(*-reinterpret-cast, portability-simd-intrinsics)
  for (; done < from.size() && reinterpret_cast<uintptr_t>(&to[done]) % 16 != 0; ++done)
    to[done] = from[done];
  for (; done + 4 <= from.size(); done += 4) {
    const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[done]));
    _mm_stream_si128(reinterpret_cast<__m128i*>(&to[done]), words);
  }
  // NOLINTEND(*-reinterpret-cast, portability-simd-intrinsics)
#endif
  std::ranges::copy(from.subspan(done), to.subspan(done).begin());
}

}  // namespace

Batch::Batch(std::vector<std::shared_ptr<Request>> requests,
             std::vector<std::vector<int64_t>> drafts)
    : requests_(std::move(requests)), drafts_(std::move(drafts)) {
  require(drafts_.empty() || drafts_.size() == requests_.size(), "each request needs a draft");
  for (const auto& draft : drafts_) rows_each_ = std::max(rows_each_, draft.size() + 1);
  require(requests_.size() <= kMaxRows / rows_each_, "the batch has too many rows");
  points_.reserve(requests_.size());
  for (const auto& request : requests_) points_.push_back(request ? &request->point() : nullptr);
  masks_.resize(requests_.size() * rows_each_);
}

void Batch::compute() {
  const std::scoped_lock guard(lock_);
  if (is_computed_) return;
  ask_followers();
  MaskCache* cache = nullptr;
  for (size_t index = 0; index < requests_.size(); ++index) {
    Request* request = requests_[index].get();
    if (request == nullptr) continue;
    cache = request->context().cache.get();
    const std::scoped_lock own(request->lock);
    request->fill(*points_[index], drafts_.empty() ? std::span<const int64_t>() : drafts_[index],
                  std::span(masks_).subspan(index * rows_each_, rows_each_));
  }
  if (cache != nullptr) cache->counts.served += masks_.size() - std::ranges::count(masks_, nullptr);
  is_computed_ = true;
}

// Asks for all the first rows at once. What is left out here is asked for later, by itself.
void Batch::ask_followers() {
  std::unordered_set<const Request*> met;
  std::unordered_set<Hash, HashHasher> keys;
  std::vector<std::unique_lock<std::mutex>> guards;
  std::vector<Follower::Question> questions;
  std::vector<size_t> askers;
  for (size_t index = 0; index < requests_.size(); ++index) {
    Request* request = requests_[index].get();
    const Point* point = points_[index];
    if (request == nullptr || !request->has_follower() || point->threads.empty() ||
        !met.insert(request).second)
      continue;
    // Waiting for one lock while holding others could deadlock with another batch.
    std::unique_lock guard(request->lock, std::try_to_lock);
    if (!guard.owns_lock()) continue;
    if (const auto key = request->follower_key(*point); key && !keys.insert(*key).second) continue;
    if (auto question = request->question_at(*point)) {
      questions.push_back(std::move(*question));
      askers.push_back(index);
      guards.push_back(std::move(guard));
    }
  }
  if (questions.empty()) return;
  std::vector<Follower::Answer> answers = questions[0].follower->ask(questions);
  for (size_t index = 0; index < askers.size(); ++index) {
    requests_[askers[index]]->take_answer(*points_[askers[index]], std::move(answers.at(index)));
  }
}

void Batch::write(std::span<uint32_t> bitmask, size_t words) const {
  require(words > 0 && bitmask.size() / words >= masks_.size(), "the bitmask is too small");
  const bool streams = masks_.size() * words * sizeof(uint32_t) > kStreamFromBytes;
  for (size_t index = 0; index < masks_.size(); ++index) {
    const std::span row = bitmask.subspan(index * words, words);
    const MaskPtr& mask = masks_[index];
    require(!mask || mask->words().size() == words, "the bitmask has the wrong width");
    if (!mask) {
      std::ranges::fill(row, UINT32_MAX);
    } else if (streams) {
      stream(mask->words(), row);
    } else {
      std::ranges::copy(mask->words(), row.begin());
    }
  }
#ifdef __SSE2__
  if (streams) _mm_sfence();
#endif
}

}  // namespace matcher
