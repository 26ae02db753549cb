"""The C extension. It is optional: where it cannot be built, NumPy does its work more slowly."""

import sys

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "structured_output.bitmask._native",
            ["structured_output/bitmask/_native.c"],
            extra_compile_args=[] if sys.platform == "win32" else ["-O3"],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
