#include "binding/binding.h"
#include "support/basics.h"
#include "support/deadline.h"

namespace nb = nanobind;
using matcher::Deadline;
using matcher::binding::OffGil;

NB_MODULE(_native, module) {  // NOLINT
  // Objects that a daemon thread or a cache still holds at exit are no leak.
  nb::set_leak_warnings(false);
  const nb::exception<matcher::LimitError> limit_error(module, "LimitError");
  const nb::exception<matcher::OutOfTime> out_of_time(module, "OutOfTime");
  nb::class_<Deadline>(module, "Deadline").def(nb::init<>()).def("expire_in", &Deadline::expire_in);
  module.def("bind_deadline", &Deadline::bind, nb::arg().none());
  module.attr("CONTROL") = matcher::kControl;
  module.def("before_fork", &OffGil::before_fork);
  module.def("after_fork_in_parent", &OffGil::after_fork_in_parent);
  module.def("after_fork_in_child", &OffGil::after_fork_in_child);
  matcher::binding::bind_automata(module);
  matcher::binding::bind_programs(module);
  matcher::binding::bind_requests(module);
  matcher::binding::bind_outlooks(module);
}
