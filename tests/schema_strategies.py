"""Random schemas over a small universe of names and values, so that their parts interact."""

from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = st.sampled_from(["a", "b", "ab", ""])
SCALARS = st.sampled_from([None, True, False, 0, 1, 2, -1, 10, 0.5, "", "a", "b", "ab", 'a"'])
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(NAMES, v, max_size=3), max_leaves=5
)
COUNTS = st.integers(0, 3)
BOUNDS = st.sampled_from([-10, -1, 0, 0.5, 1, 2, 9.75, 10, 100])
PATTERNS = st.sampled_from(["a", "^a", "b$", "^[ab]{1,2}$", "^(?!a)", "^$", '"'])
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])


def _some_of(keywords, most):
    names = st.lists(st.sampled_from(sorted(keywords)), min_size=1, max_size=most, unique=True)
    return names.flatmap(lambda chosen: st.fixed_dictionaries({n: keywords[n] for n in chosen}))


def _typed(name, keywords):
    return st.builds(
        lambda found, typed: found | ({"type": name} if typed else {}),
        _some_of(keywords, 3),
        st.sampled_from([True, True, False]),
    )


NUMBER = dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], BOUNDS)
NUMBER["multipleOf"] = st.sampled_from([2, 3, 0.5, 0.25])
LEAVES = st.one_of(
    st.builds(dict, type=TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True)),
    st.builds(dict, enum=st.lists(VALUES, min_size=1, max_size=4)),
    st.builds(dict, const=SCALARS),
    _typed("integer", NUMBER),
    _typed("number", NUMBER),
    _typed("string", {"minLength": COUNTS, "maxLength": COUNTS, "pattern": PATTERNS}),
    st.builds(dict, required=st.lists(NAMES, max_size=2, unique=True)),
    st.booleans(),
)


def _compound(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    logic = dict.fromkeys(["allOf", "anyOf", "oneOf"], several)
    logic |= dict.fromkeys(["not", "if", "then", "else"], inner)
    arrays = dict.fromkeys(["items", "contains", "unevaluatedItems"], inner)
    arrays |= dict.fromkeys(["minItems", "maxItems", "minContains", "maxContains"], COUNTS)
    arrays |= {"prefixItems": several, "uniqueItems": st.just(True)}
    objects = dict.fromkeys(
        ["additionalProperties", "unevaluatedProperties", "propertyNames"], inner
    )
    objects |= dict.fromkeys(["minProperties", "maxProperties"], COUNTS)
    objects |= dict.fromkeys(
        ["properties", "dependentSchemas"], st.dictionaries(NAMES, inner, max_size=3)
    )
    objects |= {
        "patternProperties": st.dictionaries(PATTERNS, inner, max_size=2),
        "required": st.lists(NAMES, max_size=2, unique=True),
        "dependentRequired": st.dictionaries(
            NAMES, st.lists(NAMES, max_size=2, unique=True), max_size=2
        ),
    }
    recursive = st.builds(lambda name: {"properties": {name: {"$ref": "#"}}}, NAMES)
    plain = _typed("array", arrays) | _typed("object", objects) | recursive
    return plain | _some_of(logic, 3) | st.builds(dict.__or__, plain, _some_of(logic, 2))


SCHEMAS = st.recursive(LEAVES, _compound, max_leaves=8)


def _plain_compound(inner):
    some = st.lists(NAMES, max_size=2, unique=True)
    arrays = _some_of({"minItems": COUNTS, "maxItems": COUNTS, "contains": inner}, 2)
    return st.one_of(
        st.builds(lambda items, more: {"type": "array", "items": items} | more, inner, arrays),
        st.builds(
            lambda named, needed: {
                "type": "object",
                "properties": named,
                "required": [name for name in needed if name in named],
            },
            st.dictionaries(NAMES, inner, min_size=1, max_size=3),
            some,
        ),
        st.builds(dict, anyOf=st.lists(inner, min_size=2, max_size=3)),
    )


#: Every part has a type, so once they are closed, most fit in a plain grammar.
TYPED_SCHEMAS = st.recursive(
    LEAVES.filter(
        lambda leaf: leaf is not True and leaf is not False and {"type", "enum"} & {*leaf}
    ),
    _plain_compound,
    max_leaves=6,
)


def drawn(strategy, count):
    """Seeded examples, for a test that goes through them all and counts those that it compares."""
    found = []
    settings(max_examples=count)(given(strategy)(lambda example: found.append(example)))()
    return found
