// The parts of the Python module. `_native.pyi` describes them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "binding/off_gil.h"

namespace matcher::binding {

namespace nb = nanobind;

using Limit = std::optional<uint32_t>;
using Indices = std::vector<uint32_t>;

inline std::u32string code_points(nb::handle text) {
  const Py_ssize_t size = PyUnicode_GetLength(text.ptr());
  if (size < 0) throw nb::python_error();
  std::vector<Py_UCS4> codes(static_cast<size_t>(size) + 1);
  if (PyUnicode_AsUCS4(text.ptr(), codes.data(), size + 1, 0) == nullptr) throw nb::python_error();
  return {codes.begin(), codes.end() - 1};
}

void bind_automata(nb::module_& module);
void bind_outlooks(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_requests(nb::module_& module);

}  // namespace matcher::binding
