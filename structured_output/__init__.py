"""Make a language model's output obey a JSON Schema, a regex or a grammar."""

from .answers.result import Delta, Result, Usage
from .chat.format import ChatFormat
from .config import ManagerConfig
from .constraint import Constraint
from .decoding.batch import MaskBatch
from .decoding.reasoning import Reasoning
from .engine import AsyncEngine, Engine, EngineProcess, generate
from .errors import ConstraintError, StructuredOutputError, TokenizerError
from .explaining import Explanation
from .grammar import Grammar
from .jobs import Table, run_batch
from .kernels import apply_bitmask
from .manager import StructuredOutputManager
from .runtimes.server import Server
from .schema.python import Verbatim
from .stats import Stats
from .tokenizer import load_tokenizer
from .tools.parser import ToolCall, ToolCallDelta, ToolCallParser

__all__ = [
    "AsyncEngine",
    "ChatFormat",
    "Constraint",
    "ConstraintError",
    "Delta",
    "Engine",
    "EngineProcess",
    "Explanation",
    "Grammar",
    "ManagerConfig",
    "MaskBatch",
    "Reasoning",
    "Result",
    "Server",
    "Stats",
    "StructuredOutputError",
    "StructuredOutputManager",
    "Table",
    "TokenizerError",
    "ToolCall",
    "ToolCallDelta",
    "ToolCallParser",
    "Usage",
    "Verbatim",
    "apply_bitmask",
    "generate",
    "load_tokenizer",
    "run_batch",
]
