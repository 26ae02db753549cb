"""Hand a whole constraint to the matcher."""

from typing import NamedTuple

from ..language.expr import EmbeddedDocument, Expr
from ..language.walking import is_recursive
from . import native
from .alphabet import Alphabet, no_text
from .documents import CompiledDocument
from .grammars import GrammarWriter


class CompiledProgram(NamedTuple):
    program: native.Program
    #: For `size`: the bytes of its documents, and its automata, which grow while decoding.
    document_bytes: int = 0
    automata: tuple[native.Automaton | native.Grammar, ...] = ()

    @property
    def size(self) -> int:
        return self.document_bytes + sum([automaton.bytes for automaton in self.automata])


def free_program() -> CompiledProgram:
    """It allows every token."""
    return CompiledProgram(native.Program(None, [], [], False))


def compile_program(language: Expr, alphabet: Alphabet) -> CompiledProgram:
    """Raises `ConstraintError`."""
    writer = GrammarWriter(alphabet)
    text: native.Automaton | native.Grammar | None = None
    if isinstance(language, EmbeddedDocument) and not language.compiled.is_styled:
        writer.documents.append(language)
    elif is_recursive(language):
        text = writer.write_grammar(language)
    elif (text := writer.write(language)).is_empty:
        raise no_text(text.lacking)
    parts: list[CompiledDocument] = [embedded.compiled for embedded in writer.documents]
    controls = sorted(writer.controls.union(*[part.controls for part in parts]))
    automata = {automaton for part in parts for automaton in part.automata}
    return CompiledProgram(
        native.Program(
            text, [part.document for part in parts], controls, writer.takes_whole_tokens
        ),
        sum([part.document.bytes for part in parts]),
        (*automata, text) if text else (*automata,),
    )
