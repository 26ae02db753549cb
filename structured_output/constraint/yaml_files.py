"""YAML files, as the JSON that they stand for."""

import re
from typing import Any

import yaml

from ..errors import ConstraintError
from ..language.limits import MAX_SOURCE_CHARACTERS

_TAG = "tag:yaml.org,2002:"
# YAML 1.2's, which OpenAPI prescribes. In 1.1, `no` is false, `1e3` is text and `12:30` is 750.
_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(?:0|[1-9][0-9]*)",
    "float": r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(f"(?:{form})$")) for name, form in _SCALARS.items()]
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A key is always text, so `200:` and `null:` name properties."""
        self.flatten_mapping(node)
        for key, _ in node.value:
            key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)


def parse_yaml(source: str) -> Any:
    try:
        loader = _Loader(source)
        root = loader.get_single_node()
        if root is None:
            raise ConstraintError("the YAML file is empty")
        if _size(root, {}) > MAX_SOURCE_CHARACTERS:
            raise ConstraintError("the aliases of the YAML unfold too far; use $ref instead")
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ConstraintError(f"invalid YAML{place}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ConstraintError(f"invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ConstraintError("the YAML is nested too deeply; flatten it") from None


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    """About how many characters it takes, with each alias written out."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        parts = [part for pair in node.value for part in pair] if is_mapping else node.value
        known[node] = 1 + sum(_size(part, known) for part in parts)
    return known[node]
