// What all the requests with one vocabulary and one set of stop tokens share.
#pragma once

#include "masks/cache.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

struct Context {
  Context(std::shared_ptr<const Vocabulary> own_vocabulary, std::shared_ptr<MaskCache> own_cache,
          std::vector<Token> own_stops)
      : vocabulary(std::move(own_vocabulary)),
        cache(std::move(own_cache)),
        stops(std::move(own_stops)) {
    require(!stops.empty() && std::ranges::max(stops) < vocabulary->size(),
            "a stop token is out of range");
    Mask only(vocabulary->words());
    only.allow(stops);
    Mask all = vocabulary->everything();
    all.allow(stops);
    only_stops = std::make_shared<const Mask>(only);
    free = std::make_shared<const Entry>(Entry{.mask = std::make_shared<const Mask>(all)});
    all.ban(stops);
    no_stops = std::make_shared<const Mask>(all);
    for (const Token stop : stops) key.add(stop);
    stops_have_text =
        std::ranges::any_of(stops, [&](Token stop) { return !vocabulary->text(stop).empty(); });
  }

  [[nodiscard]] bool is_stop(Token token) const {
    return std::ranges::find(stops, token) != stops.end();
  }

  std::shared_ptr<const Vocabulary> vocabulary;
  std::shared_ptr<MaskCache> cache;
  std::vector<Token> stops;
  bool stops_have_text = false;
  Hash key;
  MaskPtr only_stops;
  MaskPtr no_stops;
  // For a request with no constraint.
  EntryPtr free;
};

}  // namespace matcher
