// Vocabularies, requests and batches, for Python.
#include <nanobind/ndarray.h>

#include "binding/binding.h"
#include "binding/request_handle.h"
#include "masks/shortest.h"
#include "request/batch.h"
#include "request/rows.h"

namespace matcher::binding {
namespace {

using Row = nb::ndarray<const int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Bitmask = nb::ndarray<int32_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// A follower that is written in Python.
class PythonFollower final : public Follower {
 public:
  explicit PythonFollower(nb::object object) : object_(std::move(object)) {}
  PythonFollower(const Follower& position, nb::object object)
      : Follower(position), object_(std::move(object)) {}
  PythonFollower(const PythonFollower&) = delete;
  PythonFollower& operator=(const PythonFollower&) = delete;
  ~PythonFollower() override {
    const nb::gil_scoped_acquire gil;
    object_.reset();
  }

  [[nodiscard]] std::unique_ptr<Follower> fork() const override {
    const nb::gil_scoped_acquire gil;
    return std::make_unique<PythonFollower>(*this, object_.attr("fork")());
  }

  [[nodiscard]] std::vector<Answer> ask(std::span<const Question> questions) const override {
    const nb::gil_scoped_acquire gil;
    nb::list asked;
    for (const auto& [follower, undo, tokens] : questions) {
      asked.append(nb::make_tuple(dynamic_cast<PythonFollower&>(*follower).object_, undo, tokens));
    }
    std::vector<Answer> answers;
    for (const nb::handle answer : object_.attr("answer")(asked)) {
      if (nb::isinstance<nb::str>(answer)) {
        answers.push_back({nullptr, nb::cast<std::string>(answer)});
        continue;
      }
      const auto row = nb::cast<Row>(answer);
      // NOLINTNEXTLINE(*-reinterpret-cast)
      const std::span words(reinterpret_cast<const uint32_t*>(row.data()), row.size());
      answers.push_back({std::make_shared<const Mask>(words), {}});
    }
    return answers;
  }

 private:
  nb::object object_;
};

// The lock is taken without the GIL, as whoever holds it may need the GIL to call a follower.
template <class Work>
auto locked(const RequestHandle& self, Work work) {
  const OffGil off_gil;
  const std::scoped_lock guard(self.request->lock);
  return work(*self.request);
}

bool accept(const RequestHandle& self, nb::handle items) {
  // One step takes less time than letting go of the GIL.
  if (PyList_CheckExact(items.ptr()) && PyList_Size(items.ptr()) == 1) {
    const int64_t token = token_of(nb::borrow(PyList_GetItem(items.ptr(), 0)));
    const std::unique_lock guard(self.request->lock, std::try_to_lock);
    if (guard.owns_lock() && self.request->is_quick()) return self.request->accept({&token, 1});
  }
  const std::vector<int64_t> tokens = tokens_of(items);
  return locked(self, [&](Request& request) { return request.accept(tokens); });
}

void check_program(const Context& context, const Program& program) {
  const auto is_control = [&](Token token) {
    return token < context.vocabulary->size() && context.vocabulary->text(token).empty();
  };
  require(std::ranges::all_of(program.controls, is_control), "the program names no control token");
}

void make_request(RequestHandle* self, std::shared_ptr<Context> context,
                  std::shared_ptr<Program> program, std::optional<int32_t> max_tokens,
                  const std::vector<Token>& shortest,
                  std::optional<std::shared_ptr<BadWords>> bad_words,
                  std::optional<std::shared_ptr<Marker>> marker, uint32_t marker_state,
                  int32_t thinking_limit, int32_t gap_limit,
                  std::optional<std::shared_ptr<Opening>> opening,
                  std::optional<nb::object> follower) {
  check_program(*context, *program);
  const auto is_token = [&](Token token) { return token < context->vocabulary->size(); };
  require(std::ranges::all_of(shortest, is_token), "the shortest output has no such token");
  require(!bad_words || is_token((*bad_words)->largest()), "a bad word has no such token");
  require(!marker || &(*marker)->context() == context.get(), "the marker has another context");
  require(!opening || (marker && (*opening)->fits(context->vocabulary->size(), (*marker)->size())),
          "the opening does not fit the vocabulary and the marker");
  auto settings = std::make_shared<const Settings>(
      Settings{std::move(context), std::move(program), max_tokens, listed_ending(shortest),
               bad_words.value_or(nullptr), marker.value_or(nullptr), marker_state, thinking_limit,
               gap_limit, opening.value_or(nullptr)});
  auto own = follower ? std::make_unique<PythonFollower>(*follower) : nullptr;
  new (self) RequestHandle{std::make_shared<Request>(std::move(settings), std::move(own))};
}

std::vector<Token> answer_tokens(const RequestHandle& self) {
  std::vector<Token> tokens;
  const Point* point = &self.request->point();
  for (; !point->is_thinking() && point->earlier != nullptr; point = point->earlier)
    tokens.push_back(point->token);
  std::ranges::reverse(tokens);
  return tokens;
}

// `items` are None, or objects of the class `owner` with a request as their `attribute`.
// Raises `IndexError`, with its index, for any other item.
void make_batch(Batch* self, const nb::list& items, nb::handle owner, const nb::str& attribute,
                const MaskCache* cache, const nb::list& drafts) {
  std::vector<std::vector<int64_t>> tokens;
  for (const nb::handle draft : drafts) tokens.push_back(tokens_of(draft));
  std::vector<nb::object> handles;
  handles.reserve(items.size());
  for (const nb::handle item : items) {
    if (!item.is_none() && !item.type().is(owner))
      throw nb::index_error(std::to_string(handles.size()).c_str());
    handles.push_back(item.is_none() ? nb::object() : nb::getattr(item, attribute));
  }
  // The requests are far apart in memory. Going over them in passes lets those reads overlap.
  std::vector<const RequestHandle*> requests;
  requests.reserve(handles.size());
  for (const nb::object& handle : handles)
    requests.push_back(handle ? nb::cast<const RequestHandle*>(handle) : nullptr);
  for (size_t index = 0; index < requests.size(); ++index) {
    if (requests[index] != nullptr && requests[index]->request->context().cache.get() != cache) {
      throw nb::index_error(std::to_string(index).c_str());
    }
  }
  new (self) Batch(requests.size(), std::move(tokens));
  for (size_t index = 0; index < requests.size(); ++index) {
    if (requests[index] != nullptr) self->add(index, requests[index]->request);
  }
}

void bind_shared(nb::module_& module) {
  nb::class_<Vocabulary>(module, "Vocabulary")
      .def("__init__", [](Vocabulary* self, const nb::iterable& tokens, uint32_t size) {
        std::vector<std::string> texts;
        for (const nb::handle token : tokens) {
          const auto text = nb::cast<nb::bytes>(token);
          texts.emplace_back(text.c_str(), text.size());
        }
        const OffGil off_gil;
        new (self) Vocabulary(std::move(texts), size);
      });
  nb::class_<MaskCache>(module, "MaskCache")
      .def(nb::init<size_t>())
      .def("close", &MaskCache::close, nb::call_guard<OffGil>())
      .def_prop_ro("bytes", &MaskCache::bytes)
      .def_prop_ro("served", [](const MaskCache& self) { return self.counts.served.load(); })
      .def_prop_ro("computed", [](const MaskCache& self) { return self.counts.computed.load(); })
      .def_prop_ro("evictions", [](const MaskCache& self) { return self.counts.evictions.load(); })
      .def_prop_ro("undecided", [](const MaskCache& self) { return self.counts.undecided.load(); })
      .def_prop_ro("failures", [](const MaskCache& self) { return self.counts.failures.load(); });
  nb::class_<BadWords>(module, "BadWords").def(nb::init<std::vector<BadWords::Word>>());
  nb::class_<Context>(module, "Context")
      .def(nb::init<std::shared_ptr<Vocabulary>, std::shared_ptr<MaskCache>, std::vector<Token>>())
      .def("shortest_output", [](const Context& self, const Program& program,
                                 std::optional<const BadWords*> bad_words, bool is_thorough) {
        check_program(self, program);
        const OffGil off_gil;
        Shortest found = shortest_output(self, program, bad_words.value_or(nullptr), is_thorough);
        return std::pair(found.count, std::move(found.tokens));
      });
  nb::class_<Marker>(module, "Marker")
      .def(nb::init<std::shared_ptr<Context>, const std::vector<std::vector<Symbol>>&, size_t>())
      .def_prop_ro("size", &Marker::size)
      .def("state_after", &Marker::state_after)
      .def("ending", &Marker::ending);
  nb::class_<Opening>(module, "Opening")
      .def(nb::init<const std::vector<std::vector<std::tuple<Token, uint16_t, uint32_t>>>&>());
  nb::class_<Mask>(module, "Mask")
      .def_prop_ro("serial", &Mask::serial)
      .def_prop_ro("data",
                   [](const Mask& self) { return nb::bytes(self.words().data(), self.bytes()); });
}

}  // namespace

void bind_requests(nb::module_& module) {
  bind_shared(module);
  using Self = const RequestHandle&;
  nb::class_<RequestHandle>(module, "Request")
      .def("__init__", &make_request)
      .def("accept", &accept)
      .def("validate",
           [](Self self, nb::handle items) {
             const std::vector<int64_t> tokens = tokens_of(items);
             return locked(self, [&](Request& request) { return request.validate(tokens); });
           })
      .def("rollback",
           [](Self self, size_t count) {
             locked(self, [&](Request& request) { request.rollback(count); });
           })
      .def("fork",
           [](Self self) {
             return RequestHandle{locked(self, [](Request& request) { return request.fork(); })};
           })
      .def("forced_text",
           [](Self self) {
             const auto [text, ends] =
                 locked(self, [](Request& request) { return request.forced_text(); });
             return std::pair(nb::bytes(text.data(), text.size()), ends);
           })
      .def("forced_tokens",
           [](Self self, const std::vector<Token>& tokens, size_t bytes, bool ends) {
             return locked(self, [&](Request& request) {
               return request.forced_tokens(tokens, bytes, ends);
             });
           })
      .def("answer_tokens", &answer_tokens)
      .def_prop_ro("accepted", [](Self self) { return self.request->accepted(); })
      .def_prop_ro(
          "is_finished",
          [](Self self) { return self.request->point().has_stopped || self.request->has_failed(); })
      .def_prop_ro("is_thinking", [](Self self) { return self.request->point().is_thinking(); })
      .def_prop_ro("undecided", [](Self self) { return self.request->undecided(); })
      .def_prop_ro("was_forced", [](Self self) { return self.request->point().was_forced; })
      .def_prop_ro("error", [](Self self) -> std::optional<std::string> {
        if (!self.request->has_failed()) return std::nullopt;
        return locked(self, [](Request& request) { return request.error(); });
      });
  nb::class_<Batch>(module, "Batch")
      .def("__init__", &make_batch, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("rows", &Batch::rows)
      .def_prop_ro("has_misses", &Batch::has_misses)
      .def("compute", &Batch::compute, nb::call_guard<OffGil>())
      .def(
          "write",
          [](Batch& self, const Bitmask& bitmask) {
            const OffGil off_gil;
            self.compute();
            // NOLINTNEXTLINE(*-reinterpret-cast)
            write_rows(self.masks(), {reinterpret_cast<uint32_t*>(bitmask.data()), bitmask.size()},
                       bitmask.shape(1));
          },
          nb::arg().noconvert())
      .def("masks",
           [](Batch& self) {
             const OffGil off_gil;
             self.compute();
             return self.masks();
           })
      .def("addresses", [](Batch& self) {
        const OffGil off_gil;
        self.compute();
        std::vector<uintptr_t> addresses;
        for (const MaskPtr& mask : self.masks()) {
          // NOLINTNEXTLINE(*-reinterpret-cast)
          addresses.push_back(mask ? reinterpret_cast<uintptr_t>(mask->words().data()) : 0);
        }
        return addresses;
      });
}

}  // namespace matcher::binding
