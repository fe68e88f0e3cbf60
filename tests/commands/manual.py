"""Reads the manual's pages, for the tests that hold it to the program."""

import re
import shlex

from harness.studies import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def commands(name):
    """Returns the arguments after `factory` of each line in the page's `sh` blocks."""
    lines = "".join(blocks(name, "sh")).splitlines()
    return [shlex.split(line)[1:] for line in lines]


def session(block):
    """Splits a `console` block into the arguments after `$ factory`, and the lines that it shows as printed."""
    command, *printed = block.replace("\\\n", "").splitlines()
    return shlex.split(command)[2:], printed


def tables(name, first_heading):
    """Returns the rows, as lists of cells, of all the page's tables that have this first heading."""
    pattern = rf"(?m)^\| {re.escape(first_heading)} \|.*\n\|[-|]+\n((?:\|.*\n)+)"
    lines = "".join(re.findall(pattern, page(name))).splitlines()
    assert lines, f"{name} has no table headed {first_heading!r}"
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def code_in(text):
    """Returns whatever the text has between backticks."""
    return re.findall(r"`([^`]+)`", text)
