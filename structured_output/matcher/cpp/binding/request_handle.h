// A request and its tokens, as they cross from Python.
#pragma once

#include "binding/binding.h"
#include "request/request.h"

namespace matcher::binding {

// What Python holds. Unlike a pointer that nanobind shares, it can be let go without the GIL.
struct RequestHandle {
  std::shared_ptr<Request> request;
};

// An id too large for any vocabulary becomes -1, which is as illegal. Raises `TypeError`.
inline int64_t token_of(nb::handle item) {
  int overflow = 0;
  const int64_t token = PyLong_AsLongLongAndOverflow(item.ptr(), &overflow);
  if (token == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return token;
}

inline std::vector<int64_t> tokens_of(nb::handle items) {
  std::vector<int64_t> tokens;
  for (const nb::handle item : items) tokens.push_back(token_of(item));
  return tokens;
}

}  // namespace matcher::binding
