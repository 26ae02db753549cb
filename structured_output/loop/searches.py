"""Start the searches over options that a request needs, and lay out their passes."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._util.spans import pointer_to
from ..answers.fields import listed_fields
from ..answers.spelled import Spelled
from ..constraint import Constraint
from ..constraint.specs import Choice
from ..decoding.admission import Stops
from ..grammar import Grammar, answer_tokens, options_of
from ..tokenizer.vocabulary import Vocabulary
from .model import Feed
from .options import Option, OptionSearch, OptionTree, Path
from .prefixes import Held, Prefixes
from .request import Request

#: What can come after a number or a constant in JSON.
_AFTER_A_SCALAR = b",]} \t\r\n"


class Choices:
    """Keeps the tokens of the latest choices, since splitting thousands of options takes time."""

    def __init__(self) -> None:
        self._tree = lru_cache(maxsize=8)(_choice_tree)

    def search(self, request: Request) -> OptionSearch:
        grammar = request.steering or request.grammar
        assert grammar
        stops = options_of(grammar).stops
        # The token that ends the thinking may also have started the answer.
        written = stops.vocabulary.spell(answer_tokens(grammar))
        return OptionSearch(
            self._tree(request.task.constraint, written, stops),
            len(request.output),
            scores_all=request.task.options.logprobs,
            allows=lambda tokens: grammar.validate(tokens) == len(tokens),
        )


def starts_the_answer(grammar: Grammar, token: int) -> bool:
    """Whether it is more than the blank line that may follow the thinking."""
    after = grammar.fork()
    return after.accept([token]) and answer_tokens(after) != answer_tokens(grammar)


def field_searches(answer: str, output: Spelled, schema: Any) -> Iterator[OptionSearch]:
    """One for each enum or boolean field of a finished document, over the values allowed there."""
    vocabulary = output.stops.vocabulary
    following = [*vocabulary.ids_starting_with(_AFTER_A_SCALAR), *output.stops.ids]
    for scalar, values in listed_fields(answer, schema):
        field = output.in_bytes(scalar)
        step = output.step_at(min(field.lead + 1, field.start))
        lead, grammar = output.text[output.starts[step] : field.start], output.grammar_before(step)
        options: list[Option] = []
        for value in values:
            text = lead + json.dumps(value, ensure_ascii=False).encode(errors="replace")
            whole = vocabulary.tokens_for(text)
            if not whole or grammar.validate(whole) < len(whole):
                continue
            if isinstance(value, str):
                options += _ways_to_close(value, text[:-1], vocabulary)
            else:
                options.append(Option(value, whole, following))
        tree = OptionTree(list(dict.fromkeys(option.value for option in options)), options)
        yield OptionSearch(tree, step, scores_all=True, pointer=pointer_to(scalar.path))


def _ways_to_close(value: str, text: bytes, vocabulary: Vocabulary) -> Iterator[Option]:
    """The closing quote may share its token with what follows, and with the end of `text`."""
    for before, ends in vocabulary.ids_before_a_quote.items():
        if text.endswith(before):
            tokens = vocabulary.tokens_for(text.removesuffix(before))
            if tokens is not None:
                yield Option(value, tokens, ends)


class Branches(NamedTuple):
    """A search's share of one pass."""

    #: To be freed after it.
    forks: list[Held]
    feeds: list[Feed]
    #: For each row of logits that the feeds want, the path that it follows.
    paths: list[Path]


def branches_for(paths: Sequence[Path], base: Held, prefixes: Prefixes, shares: bool) -> Branches:
    """A fork for each path that no other goes on from. With `shares`, a start is fed only once."""
    inner = {path[:end] for path in paths for end in range(1, len(path))}
    leaves = {path: prefixes.fork(base, len(base.tokens)) for path in paths if path not in inner}
    forks = list(leaves.values())
    if not shares:
        feeds = [Feed([fork.id], path, len(path)) for path, fork in leaves.items()]
        return Branches(forks, feeds, [p[:end] for p in leaves for end in range(1, len(p) + 1)])
    below: dict[Path, list[int]] = {}
    for path, fork in leaves.items():
        for end in range(1, len(path) + 1):
            below.setdefault(path[:end], []).append(fork.id)
    wanted = set(paths)
    feeds = [Feed(ids, node[-1:], node in wanted) for node, ids in below.items()]
    return Branches(forks, feeds, [node for node in below if node in wanted])


def _choice_tree(constraint: Constraint, written: bytes, stops: Stops) -> OptionTree:
    assert isinstance(constraint.spec, Choice)
    options = []
    for option in constraint.spec.options:
        text = option.encode(errors="surrogatepass")
        tokens = stops.vocabulary.tokens_for(text[len(written) :])
        if tokens is not None and text.startswith(written):
            options.append(Option(option, tokens, stops.ids))
    return OptionTree(constraint.spec.options, options)
