"""The `structured-output` command."""

import os
import sys
from collections.abc import Sequence

from ..errors import AnswerError, ServerError, StructuredOutputError, summarise
from .arguments import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 on success, 1 if an output is missing or incomplete, 2 for bad input."""
    # Standard error is for our progress bar and our errors.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    try:
        arguments = make_parser().parse_args(argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except StructuredOutputError as error:
        print("structured-output: error:", *str(error).splitlines(), file=sys.stderr)
        return 1 if isinstance(error, AnswerError | ServerError) else 2
    except BrokenPipeError:
        # The reader has gone. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print("structured-output: error:", summarise(error), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
