"""Random sentences of a grammar that are split into tokens as real ones are: names are words."""

import re
from collections import defaultdict
from itertools import count

import lark

from structured_output.language import charset
from structured_output.language.expr import Alt, Chars, Repeat, Rule, Seq, Text
from structured_output.language.grammars.gbnf import gbnf_language
from structured_output.language.grammars.surroundings import Surroundings
from structured_output.language.regex.lowering import regex_language
from structured_output.language.walking import walk

WORDS = """account address amount balance buffer city client color config cursor customer data email
entry event header height item label length manager message node number offset owner parent payload
price product quantity reader region request result score size status stock target title token total
user value vendor weight width writer year zone""".split()  # noqa: SIM905
#: After this many parts, a sentence heads for its end.
PARTS = 60


def heights_of(nodes, options_of):
    """How deep each node's flattest derivation is. An option is a list of nodes."""
    heights = {}
    for height in count():
        fresh = [
            node
            for node in nodes
            if node not in heights
            and any(all(part in heights for part in option) for option in options_of(node))
        ]
        if not fresh:
            return heights
        heights |= dict.fromkeys(fresh, height)


def _options(node):
    if isinstance(node, Alt):
        return [[item] for item in node.items]
    return [[]] if isinstance(node, Repeat) and node.low == 0 else [node.children]


def _takes_letters(node):
    options = node.items if isinstance(node, Alt) else [node]
    return any(
        isinstance(one, Chars) and charset.contains(one.members, ord("z")) for one in options
    )


class Expressions:
    def __init__(self, language, rng):
        self.language, self.rng = language, rng
        self.heights = heights_of(list(walk(language)), _options)

    def sentence(self):
        self.left = PARTS
        return self._text(self.language)

    def _text(self, node):
        rng = self.rng
        self.left -= isinstance(node, Rule)
        match node:
            case Text(value):
                return value
            case Chars(members):
                return rng.choice([chr(c) for c in range(10, 127) if charset.contains(members, c)])
            case Seq(items):
                parts = list(map(self._text, items))
                for index, item in enumerate(items[1:]):
                    # The first letter of a name is that of its word.
                    if isinstance(item, Repeat) and _takes_letters(items[index]):
                        parts[index] *= not _takes_letters(item.item)
                return "".join(parts)
            case Rule(item):
                return self._text(item)
            case Alt(items):
                lowest = min(items, key=self.heights.get)
                return self._text(rng.choice(items) if self.left > 0 else lowest)
            case Repeat(item, low, high):
                if _takes_letters(item):
                    return rng.choice(WORDS)
                times = low + (rng.choice([0, 0, 0, 1, 1, 2]) if self.left > 0 else 0)
                return "".join(self._text(item) for _ in range(min(times, high or times)))


class Productions:
    """From the rules as Lark itself reads them."""

    def __init__(self, source, rng):
        parser, self.rng = lark.Lark(source), rng
        self.options = defaultdict(list)
        for rule in parser.rules:
            self.options[rule.origin.name].append([symbol.name for symbol in rule.expansion])
        self.terminals = {terminal.name: self._writer(terminal) for terminal in parser.terminals}
        options = dict.fromkeys(self.terminals, ((),)) | self.options
        self.heights = heights_of(list(options), options.get)

    def _writer(self, terminal):
        if terminal.pattern.type == "str":
            return lambda: terminal.pattern.value
        return Expressions(regex_language(terminal.pattern.to_regexp()), self.rng).sentence

    def sentence(self):
        self.left = 4 * PARTS
        return re.sub(r" ([,;.)\]])|([(\[]) ", r"\1\2", " ".join(self._words("start")))

    def _words(self, name):
        if name in self.terminals:
            return [self.terminals[name]()]
        self.left -= 1
        options = self.options[name]
        if self.left > 0:
            # Most operands have no operator, and most optional parts are left out.
            chosen = self.rng.choices(options, [len(option) ** -1.5 for option in options])[0]
        else:
            chosen = min(options, key=lambda option: max(map(self.heights.get, option)))
        return [word for symbol in chosen for word in self._words(symbol)]


def sentences(path, rng):
    """An endless supply, some of them repeats."""
    source = path.read_text()
    if path.suffix == ".lark":
        writer = Productions(source, rng)
    else:
        writer = Expressions(gbnf_language(source, Surroundings()), rng)
    return iter(writer.sentence, None)
