// The parts of the Python module. `_native.pyi` describes them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding/off_gil.h"

namespace matcher::binding {

namespace nb = nanobind;

void bind_programs(nb::module_& module);
void bind_requests(nb::module_& module);

}  // namespace matcher::binding
