"""Hand a language to the matcher as an automaton."""

from functools import lru_cache
from typing import NamedTuple

from .._util.sized_cache import SizedCache
from ..errors import ConstraintError
from ..language.expr import (
    Alt,
    And,
    Chars,
    EmbeddedDocument,
    Expr,
    Lexeme,
    Not,
    Repeat,
    Seq,
    Text,
    Token,
    Tokens,
    seq,
    text,
    token,
)
from ..language.limits import checkpoint
from ..language.quotes import Quote, not_only_punctuation
from ..language.walking import rebuilt
from ..tokenizer.vocabulary import Vocabulary
from . import native
from .alphabet import Alphabet

# Automata depend only on the vocabulary's alphabet, so the whole process shares them.
_patterns: SizedCache[tuple[Expr, bool, Alphabet], native.Automaton] = SizedCache(
    4096, 64 << 20, lambda automaton: automaton.bytes
)


def pattern_automaton(language: Expr, is_escaped: bool, alphabet: Alphabet) -> native.Automaton:
    """For a regular language. Schemas that have the same pattern share it, and so its masks."""
    automaton = _patterns.get((language, is_escaped, alphabet))
    if automaton is None:
        automaton = AutomatonWriter(alphabet, is_escaped).write(language)
        _patterns.put((language, is_escaped, alphabet), automaton)
    return automaton


class Mark(NamedTuple):
    automaton: native.Automaton
    controls: frozenset[int]


class Marks:
    """Compiles the marks of a `Form`, which the matcher reads as bytes and control tokens."""

    def __init__(self, vocabulary: Vocabulary, alphabet: Alphabet) -> None:
        self._vocabulary, self._alphabet = vocabulary, alphabet
        self.compile = lru_cache(4096)(self._compile)

    def _compile(self, mark: Expr) -> Mark:
        writer = AutomatonWriter(Alphabet())  # Its characters stand for bytes.
        automaton = writer.write(self._symbols(mark))
        return Mark(automaton, frozenset(writer.controls))

    def _symbols(self, mark: Expr) -> Expr:
        if not isinstance(mark, Text):
            return rebuilt(mark, self._symbols)
        pieces = self._vocabulary.split_controls(mark.value)
        self._alphabet.require("".join(piece for piece in pieces if isinstance(piece, str)))
        return seq(
            *(
                text(p.encode().decode("latin-1")) if isinstance(p, str) else token(p)
                for p in pieces
            )
        )


class AutomatonWriter:
    """Builds a native automaton, and collects the documents and control tokens that it names."""

    def __init__(self, alphabet: Alphabet, is_escaped: bool = False) -> None:
        self.documents: list[EmbeddedDocument] = []
        self.controls: set[int] = set()
        self.takes_whole_tokens = False
        self._builder = native.AutomatonBuilder(is_escaped, alphabet.native[is_escaped])
        self._numbers: dict[Expr, int] = {}

    def write(self, language: Expr) -> native.Automaton:
        """Raises `ConstraintError`."""
        try:
            return self._builder.finish(self._number(language))
        except native.LimitError as error:
            raise ConstraintError(f"{error}; simplify it") from None

    def _number(self, node: Expr) -> int:
        number = self._numbers.get(node)
        if number is None:
            number = self._numbers[node] = self._add(node)
        return number

    def _add(self, node: Expr) -> int:
        builder = self._builder
        if type(node) is Text:
            return builder.text(node.value)
        if type(node) is Chars:
            return builder.set(node.members)
        checkpoint()
        match node:
            case Seq(items):
                return builder.seq([self._number(item) for item in items])
            case Alt(items):
                return builder.alt([self._number(item) for item in items])
            case Repeat(item, low, high):
                return builder.repeat(self._number(item), low, high)
            case And(items):
                return builder.both([self._number(item) for item in items])
            case Not(item):
                return builder.negate(self._number(item))
            case Quote():
                runs = builder.alt([builder.quote(own.text, own.flags) for own in node.spellings])
                return builder.both([runs, self._number(not_only_punctuation())])
            case Lexeme(item):
                return self._number(item)
            case Token(token_id):
                self.controls.add(token_id)
                return builder.set((native.CONTROL + token_id, native.CONTROL + token_id + 1))
            case Tokens(members, has_text):
                self.takes_whole_tokens |= has_text
                return builder.set([native.CONTROL + bound for bound in members])
            case EmbeddedDocument():
                self.documents.append(node)
                document = node.compiled.document
                call = builder.call(len(self.documents) - 1, document)
                # The matcher enters a document only on its first symbol. In XML styles a call with
                # no arguments has none, so the empty text is a separate alternative.
                return call if document.cost else builder.alt([call, builder.text("")])
        raise AssertionError(f"{type(node).__name__} is not regular")
