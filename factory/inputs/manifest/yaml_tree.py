"""Reads YAML as text, lists and mappings.

PyYAML parses the file, but does not build the values. It would take `no` for false and `010` for eight, and keep the
last of two equal keys without a word. Here every value stays text, until the type of its parameter says how to read it.
"""

import re
from collections.abc import Iterator
from itertools import islice

import yaml
from yaml.constructor import SafeConstructor

from factory.errors import BadInput, Problems
from factory.inputs.text import read_text
from factory.synthesis.settings.parameters import Unquoted

type Tree = str | list[Tree] | dict[str, Tree]

MAX_BYTES = 2**20
_MAX_VALUES = 300_000  # counting each use of an alias
_MAX_DEPTH = 12

# The keys are words in PyYAML's messages.
_ADVICE_BY_ERROR = {
    "alias": "a pattern that starts with * needs quotes, as in '*.jpg'",
    "escape": "write Windows paths with / or in single quotes",
    "single document": "remove the second ---",
}
_GENERAL_ADVICE = "check the indentation and brackets, and that a space follows each colon and dash"


class _Loader(yaml.SafeLoader):
    def peek(self, index: int = 0) -> str:
        """Lets tabs and no-break spaces separate words. Within a file's name they stay as they are.

        PyYAML refuses a tab after a colon or before a comment, although YAML allows it. It takes the no-break spaces of
        text from a web page for letters, so that an indented key would silently move up a level.
        """
        character = super().peek(index)
        return " " if character in "\t\xa0" else character


def parse(data: bytes, problems: Problems) -> Tree:
    """Returns the tree, with its keys in lower case. Repeated keys go to `problems`, and do not stop the reading."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"is over the limit of {MAX_BYTES >> 20} MB for a manifest; list the images in a CSV table")
    text = read_text(data)
    _refuse_indentation_with_tabs(text)
    try:
        root = yaml.compose(text, _Loader)
        if root is None:
            return {}
        for node in _all_nodes(root):
            _refuse_curly_quotes(node)
            problems.add(*_repeated_keys(node))
        return _to_tree(root)
    except yaml.MarkedYAMLError as error:
        raise BadInput(_describe_syntax_error(error)) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"is not a YAML manifest ({str(error).splitlines()[0]})") from None


def _refuse_indentation_with_tabs(text: str) -> None:
    """YAML forbids it, as the width of a tab would be a guess."""
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"[ \xa0]*\t\s*[^\s#]", line):
            raise BadInput(f"line {number}: is indented with a tab; use spaces instead of tabs")


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    for word, advice in _ADVICE_BY_ERROR.items():
        if word in str(error):
            return f"line {line}: {error.problem}; {advice}"
    return f"line {line}: {error.problem}; {_GENERAL_ADVICE}"


def _all_nodes(root: yaml.Node) -> list[yaml.Node]:
    """Lists a node once for each alias of it. A few lines of aliases can stand for billions, so there is a limit."""

    def walk(node: yaml.Node, depth: int) -> Iterator[yaml.Node]:
        if depth > _MAX_DEPTH:
            raise BadInput(f"is nested past the limit of {_MAX_DEPTH} levels; check its brackets and aliases")
        yield node
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                yield from walk(item, depth + 1)
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                yield from walk(key, depth + 1)
                yield from walk(value, depth + 1)

    nodes = list(islice(walk(root, depth=0), _MAX_VALUES + 1))
    if len(nodes) > _MAX_VALUES:
        raise BadInput(f"expands past the limit of {_MAX_VALUES:,} values; use fewer aliases")
    return nodes


def _refuse_curly_quotes(node: yaml.Node) -> None:
    """Word processors and slides type them. To YAML they are letters, so they would become part of a folder's name."""
    if isinstance(node, yaml.ScalarNode) and not node.style and re.fullmatch(r"[“‘].*[”’]", node.value):
        raise BadInput(f"line {node.start_mark.line + 1}: {node.value} is in curly quotes; type straight ones")


def _repeated_keys(node: yaml.Node) -> Iterator[str]:
    if not isinstance(node, yaml.MappingNode):
        return
    seen = set()
    for key_node, _ in node.value:
        key = _to_key(key_node)
        if key in seen:
            yield f"line {key_node.start_mark.line + 1}: the key {key!r} appears twice; keep one"
        seen.add(key)


def _to_tree(node: yaml.Node) -> Tree:
    if isinstance(node, yaml.ScalarNode):
        text = node.value.strip()
        is_quoted = bool(node.style)
        return text if is_quoted else Unquoted(text)
    if isinstance(node, yaml.MappingNode):
        SafeConstructor().flatten_mapping(node)  # takes in the keys that `<<: *anchor` stands for
        return {_to_key(key): _to_tree(value) for key, value in node.value}
    return [_to_tree(item) for item in node.value]


def _to_key(node: yaml.Node) -> str:
    return str(_to_tree(node)).lower()


def as_text(tree: Tree) -> str:
    """Returns a single value, and refuses anything else."""
    if not isinstance(tree, str):
        raise BadInput(f"expected one value, not {str(tree)[:60]}")
    if not tree:
        raise BadInput("is missing or empty")
    return tree


def as_list(tree: Tree) -> list[Tree]:
    """Returns the items that are not empty. A single value is a list of one."""
    items = tree if isinstance(tree, list) else [tree]
    items = [item for item in items if item != ""]
    if not items:
        raise BadInput("is missing or empty")
    return items


def as_mapping(tree: Tree) -> dict[str, Tree]:
    """Returns the `key: value` pairs. An empty value has none."""
    if tree == "":
        return {}
    if not isinstance(tree, dict):
        raise BadInput(f"expected `key: value` pairs, not {str(tree)[:60]!r}")
    return tree
