"""Say how each keyword of a schema is enforced."""

from collections.abc import Iterator

from .._util.pointers import escape
from .logic.formulas import pointer_of
from .plan.values import ArrayPlan, ObjectPlan, Plan, Value
from .read.keywords import ANNOTATIONS, FORMS, STRUCTURAL, in_force
from .read.reader import Reader
from .texts.formats import FORMATS


def describe(reader: Reader, plan: Plan) -> list[tuple[str, str]]:
    """A JSON pointer and a verdict, for each keyword of the parts that a document can reach."""
    verdicts: dict[str, str] = {}
    for place in reader.places:
        active = in_force(place)
        for keyword, value in place.schema.items():
            if keyword == "format" and keyword in active and value not in FORMATS:
                verdict = f"annotation: {value!r} is not a standard format"
            elif keyword in ("then", "else") and "if" not in active:
                verdict = "ignored: there is no 'if'"
            elif keyword in ("x-verbatim", "x-source"):
                verdict = "guard" if value is True else "annotation"
            elif keyword in active:
                verdict = "grammar"
            elif keyword in FORMS:
                verdict = "ignored: the draft that $schema names says so"
            else:
                verdict = "annotation" if keyword in ANNOTATIONS else "ignored: not a keyword"
            if keyword not in STRUCTURAL:
                verdicts[f"{place.pointer}/{escape(keyword)}"] = verdict
    for value in plan.values:
        pointer = pointer_of(value.formula)
        if value.is_check:
            continue
        verdicts |= dict.fromkeys(_beyond_grammar(value, pointer), "guard")
        is_open = any(isinstance(c, ObjectPlan) and c.extras for c in value.containers)
        if not value and pointer != "#":
            verdicts[pointer] = "left out: no value satisfies it"
        elif is_open and (pointer != "#" or value is plan.root):
            verdicts.setdefault(pointer, "guard: it allows other keys, and none may repeat")
    return sorted(verdicts.items(), key=lambda entry: entry[0].split("/"))


def _beyond_grammar(value: Value, pointer: str) -> Iterator[str]:
    """The keywords of a value that the matcher enforces by memory, arithmetic or search."""
    if any(scalar.multiples for scalar in value.scalars):
        yield f"{pointer}/multipleOf"
    for container in value.containers:
        yield from (pointer_of(check.formula) for check in container.checks)
        if isinstance(container, ArrayPlan) and container.unique:
            yield f"{pointer}/uniqueItems"
