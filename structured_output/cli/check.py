"""`structured-output check`."""

import argparse
import json
import threading

from ..compile.builder import Builder
from ..config import ManagerConfig
from ..constraint import Constraint, source_of
from ..errors import ConstraintError
from ..language.limits import TimeLimit
from ..schema.lowering import plan_of
from ..schema.reader import Reader
from ..schema.report import describe
from ..tokenizer.vocabulary import Vocabulary
from .generate import schema_source, utf8_output


def run_check(arguments: argparse.Namespace) -> int:
    config = ManagerConfig(None, arguments.backend)
    source = schema_source(arguments.file)
    constraint = Constraint.json_schema(source, closed=arguments.closed)
    utf8_output()
    # A vocabulary of single bytes is enough to learn what the backend makes of the schema.
    vocabulary = Vocabulary([bytes([byte]) for byte in range(256)], {}, 256, False)
    try:
        with TimeLimit(config.compile_timeout, threading.Event()):
            Builder(vocabulary, config.backend, 1).build(constraint)
    except ConstraintError as error:
        print(f"refused: {error}")
        return 1
    reader = Reader(json.loads(source_of(constraint))["schema"], {}, listing=True)
    rows = describe(reader, plan_of(reader, arguments.closed))
    width = min(max((len(pointer) for pointer, _ in rows), default=0), 60)
    for pointer, verdict in rows:
        print(f"{pointer:{width}}  {verdict}")
    constrains = any(verdict == "grammar" or verdict == "guard" for _, verdict in rows)
    print("ok: the schema can be enforced" if constrains else "ok, but the schema allows any JSON")
    return 0
