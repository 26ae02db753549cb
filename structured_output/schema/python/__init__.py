"""Python types as schemas. Pydantic is imported only when the first of them is read."""

from .sources import DERIVED, PythonType, Verbatim, is_python_type

__all__ = ["DERIVED", "PythonType", "Verbatim", "is_python_type"]
