"""Python types as schemas. Pydantic is imported only when the first of them is read."""

from .sources import PythonType, Verbatim, is_python_type

__all__ = ["PythonType", "Verbatim", "is_python_type"]
