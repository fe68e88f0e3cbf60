"""YAML as plain text, lists and mappings. YAML's own guesses (`no`, `010`, `1e5`) are never applied."""

import re

import yaml

from factory.errors import BadInput, Problems
from factory.inputs.text import read_text
from factory.synthesis.settings.parameters import Unquoted

type Tree = str | list[Tree] | dict[str, Tree]

MAX_BYTES = 2**20
_MAX_VALUES = 300_000  # with aliases written out
_MAX_DEPTH = 12
_HINTS = {
    "alias": "a pattern that starts with * needs quotes, as in '*.jpg'",
    "escape": "write Windows paths with / or in single quotes",
    "'\\t'": "use spaces instead of tabs",
    "single document": "remove the second ---",
}


def parse(data: bytes, problems: Problems) -> Tree:
    """Repeated keys go to `problems`, so that the rest can still be checked."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"is over the limit of {MAX_BYTES >> 20} MB for a manifest; list the images in a CSV table")
    try:
        root = yaml.compose(_without_tabs(read_text(data)), _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error)), None)
        hint = hint or "check the indentation and brackets, and that a space follows each colon and dash"
        raise BadInput(f"line {mark.line + 1 if mark else 1}: {error.problem}; {hint}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"is not a YAML manifest ({str(error).splitlines()[0]})") from None
    return {} if root is None else _Converter(problems).convert(root, 0)


def _without_tabs(text: str) -> str:
    """Beside lines that are indented with spaces, a tab's width would be a guess. YAML then refuses it."""
    indents = {line[0] for line in text.splitlines() if line.strip()}
    if {"\t", " "} <= indents:
        return "\n".join(line if line.startswith("\t") else line.expandtabs(2) for line in text.splitlines())
    return text.expandtabs(2)


class _Loader(yaml.BaseLoader):
    def peek(self, index: int = 0) -> str:
        """Text from a web page has no-break spaces. They part words as spaces do, and stay as they are in a name."""
        return super().peek(index).replace("\xa0", " ")


class _Converter:
    def __init__(self, problems: Problems) -> None:
        self._problems, self._count = problems, 0

    def convert(self, node: yaml.Node, depth: int) -> Tree:
        self._count += 1
        if self._count > _MAX_VALUES or depth > _MAX_DEPTH:
            raise BadInput(f"expands past the limit of {_MAX_VALUES:,} values, {_MAX_DEPTH} deep; use fewer aliases")
        if isinstance(node, yaml.ScalarNode):
            # Curly quotes come from word processors and slides, and mean straight ones.
            text, curly = re.subn(r"^[“‘](.*)[”’]$", r"\1", node.value.strip())
            return text if curly or node.style else Unquoted(text)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        own: dict[str, Tree] = {}
        inherited: dict[str, Tree] = {}
        for key_node, value_node in node.value:
            key, value = str(self.convert(key_node, depth + 1)).lower(), self.convert(value_node, depth + 1)
            parents = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(parent, dict) for parent in parents):
                inherited = {k: v for parent in parents[::-1] if isinstance(parent, dict) for k, v in parent.items()}
            elif key in own:
                self._problems.add(f"line {key_node.start_mark.line + 1}: the key {key!r} appears twice; keep one")
            else:
                own[key] = value
        return inherited | own
