// What drafts need of the matcher.
#include "binding/request_handle.h"
#include "foresight/outlook.h"

namespace matcher::binding {
namespace {

nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

nb::tuple go(Outlook& self, const nb::bytes& guess, double share, double end) {
  self.go({guess.c_str(), guess.size()}, share, end);
  const Sight& sight = self.sight();
  const bool may_end = std::ranges::any_of(sight.options, &std::string::empty, &Option::text);
  return nb::make_tuple(bytes_of(self.draft()), static_cast<int>(sight.hole), sight.typed, may_end);
}

}  // namespace

void bind_outlooks(nb::module_& module) {
  nb::class_<Habits>(module, "Habits")
      .def("__init__",
           [](Habits* self, const std::array<double, kRoles>& weights, double key_decay,
              double prior, double each_token, double least_odds) {
             new (self) Habits({weights, key_decay, prior, each_token, least_odds});
           })
      .def_prop_ro("size", &Habits::size);
  nb::class_<Outlook>(module, "Outlook")
      .def("__init__",
           [](Outlook* self, const RequestHandle& request, std::shared_ptr<Habits> habits,
              bool learns_text) {
             new (self) Outlook(request.request, std::move(habits), learns_text);
           })
      .def("forked", [](const Outlook& self,
                        const RequestHandle& request) { return self.forked(request.request); })
      .def("text_of", [](const Outlook& self,
                         nb::handle tokens) { return bytes_of(self.text_of(tokens_of(tokens))); })
      .def("catch_up",
           [](Outlook& self, size_t most) {
             const auto [undone, text] = self.catch_up(most);
             return nb::make_tuple(undone, bytes_of(text));
           })
      .def("go", &go)
      .def("stop",
           [](Outlook& self, double share) {
             self.stop(share);
             return bytes_of(self.draft());
           })
      .def("odds_of",
           [](const Outlook& self, nb::handle tokens) { return self.odds_of(tokens_of(tokens)); });
}

}  // namespace matcher::binding
