"""The tokens that a constraint names, as expressions."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import groupby

from ..errors import ConstraintError
from ..tokenizer.vocabulary import Vocabulary
from .expr import Expr, Rule, Seq, Text, alt, seq, text, token, tokens
from .walking import rebuilt, walk

# A set of up to this many tokens becomes alternatives, in which a token that has text matches that
# text however it is split. A larger set matches only its own ids.
_FEW_TOKENS = 8


class Markers:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def pieces(self, marker: str) -> list[Expr]:
        """Its texts, and the control tokens that it names."""
        pieces = self.vocabulary.split_controls(marker)
        return [text(piece) if isinstance(piece, str) else token(piece) for piece in pieces]

    def marker(self, marker: str) -> Expr:
        return seq(*self.pieces(marker))

    def need_real_tokens(self) -> None:
        """Call it for a part that names or counts tokens, which single bytes cannot stand for."""
        if not self.vocabulary.is_a_models:
            raise ConstraintError(
                "it names or counts a model's tokens, which are not known without a tokenizer"
            )

    def token_id(self, name: str | int) -> int:
        self.need_real_tokens()
        vocabulary = self.vocabulary
        if isinstance(name, int):
            if not 0 <= name < len(vocabulary.tokens):
                raise ConstraintError(f"token {name} is not in the vocabulary")
            return name
        if name in vocabulary.control_ids:
            return vocabulary.control_ids[name]
        try:
            return vocabulary.tokens.index(name.encode(errors="replace"))
        except ValueError:
            raise ConstraintError(
                f"the token {name} is not in the vocabulary; quote it as text"
            ) from None

    def token(self, name: str | int) -> Expr:
        """An ordinary token stands for its text, however that is split."""
        found = self.token_id(name)
        spelled = self.vocabulary.tokens[found]
        return text(spelled.decode(errors="surrogateescape")) if spelled else token(found)

    def token_set(self, ids: Collection[int]) -> Expr:
        """Any one of these tokens."""
        if len(ids) <= _FEW_TOKENS:
            return alt(*map(self.token, ids))
        spelled = self.vocabulary.tokens
        return tokens(ids, has_text=any([spelled[self.token_id(one)] for one in ids]))  # noqa: C419

    def any_token(self, excluded: Collection[int], texts: Iterable[str] = ()) -> Expr:
        """Any one token that is not `excluded`. No run of them spells one of `texts`."""
        self.need_real_tokens()
        banned = [one.encode(errors="replace") for one in texts]
        starts = tuple(one[:end] for one in banned for end in range(1, len(one)))
        names = self.vocabulary.control_ids.items()
        spellings = [
            *enumerate(self.vocabulary.tokens),
            *((found, name.encode()) for name, found in names),
        ]
        usable = (
            found
            for found, spelled in spellings
            if spelled
            and found not in excluded
            and not (banned and (spelled.endswith(starts) or any(b in spelled for b in banned)))
        )
        return tokens(usable, has_text=True)

    def with_controls(self, language: Expr) -> Expr:
        """Where its literal text names a control token, that token stands in its place."""

        @cache
        def changed(node: Expr) -> Expr:
            if isinstance(node, Text):
                return self.marker(node.value)
            if not isinstance(node, Seq):
                return rebuilt(node, changed)
            parts: list[Expr] = []
            for is_text, run in groupby(node.items, lambda item: isinstance(item, Text)):
                if is_text:
                    parts += self.pieces("".join(i.value for i in run if isinstance(i, Text)))
                else:
                    parts += map(changed, run)
            return seq(*parts)

        for rule in [
            part for part in walk(language, enters_documents=False) if isinstance(part, Rule)
        ]:
            rule.item = rule.item if rule.regular else changed(rule.item)
        return changed(language)
