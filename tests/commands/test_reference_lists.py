"""The manual lists all that the program has, and nothing that it lacks."""

import inspect
import re
import shlex
from annotationlib import Format
from dataclasses import fields

import pytest
import typer

import factory
from factory.commands.app import app
from factory.inputs.manifest import reading
from factory.inputs.manifest.resources import Resources
from factory.synthesis.registry import MODELS
from harness.studies import write_manifest
from tests.commands.manual import PAGES, code_in, page, tables

MANUAL = "\n".join(path.read_text("utf-8") for path in PAGES)
PAGES_OF_MODELS = "models.md", "options.md", "custom.md"


def all_commands():
    """Returns the commands by what is typed after `factory`, such as `trials oddity`."""
    commands = dict(typer.main.get_command(app).commands)
    for name, command in commands.pop("trials").commands.items():
        commands[f"trials {name}"] = command
    return commands


def options_of(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("--")}


COMMANDS = all_commands()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_has_help_and_is_in_the_manual(name):
    command = COMMANDS[name]
    assert re.search(rf"(factory |`){name.split()[-1]}\b", MANUAL)
    assert options_of(command) <= set(re.findall(r"--[a-z-]+", MANUAL))
    assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_every_command_in_the_manual_exists_with_its_options():
    code = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", MANUAL, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"(?m)^(?:\$ |uv run )?factory (.*)", code)
    lines += re.findall(r"`factory ([^`]+)`", MANUAL)
    assert len(lines) > 50
    for line in lines:
        words = shlex.split(line, comments=True)
        names = [name for name in COMMANDS if name.split()[: len(words)] == words[: len(name.split())]]
        if words[0] not in ("--help", "--version", "COMMAND"):
            assert names, line
            known_options = set().union(*(options_of(COMMANDS[name]) for name in names))
            assert set(re.findall(r"--[a-z-]+", line)) <= known_options, line


def test_the_python_page_has_exactly_the_functions_with_their_arguments():
    functions = {name for name in factory.__all__ if inspect.isfunction(getattr(factory, name))}
    first_cells = " ".join(row[0] for row in tables("python.md", "Function"))
    documented = dict(re.findall(r"`(\w+)\((.*?)\)`", first_cells))
    assert set(documented) == functions
    assert set(factory.__all__) <= set(dir(factory))
    for error in set(factory.__all__) - functions:
        assert re.search(rf"[`.]{error}`", page("python.md"))

    for name, arguments in documented.items():
        # The page says `set` for `stimulus_set`, and may leave out the last arguments.
        positional, _, by_keyword = re.sub(r"\bset\b", "stimulus_set", arguments).partition("*, ")
        positional = re.findall(r"(?:^|, )(\w+)", positional)
        parameters = list(inspect.signature(getattr(factory, name), annotation_format=Format.STRING).parameters)
        assert positional == parameters[: len(positional)], name
        assert set(re.findall(r"\w+", by_keyword)) <= set(parameters), name


def test_the_catalog_page_has_exactly_the_columns(tmp_path):
    manifest = write_manifest(tmp_path, 1, seeds=1)
    factory.run(manifest)
    columns = set(factory.read_catalog(manifest).column_names)
    documented = set()
    for row in tables("catalog.md", "Columns"):
        documented.update(code_in(row[0]))
    documented -= {"label_…", "self_xcorr_…"}
    documented |= {f"self_{name}" for name in documented if name.startswith("xcorr_")}
    assert documented == columns


def test_the_manifest_page_has_exactly_the_keys_and_the_resources():
    assert {row[0].strip("`") for row in tables("manifest.md", "Key")} == set(reading.KEYS)
    documented = {row[0].strip("`"): row[1].strip("`") for row in tables("manifest.md", "`resources:`")}
    assert list(documented) == [field.name for field in fields(Resources)]
    for field in fields(Resources):
        if field.default is not None:
            assert documented[field.name] == str(field.default).lower().removesuffix(".0")


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_parameter_and_departure_is_documented(model):
    text = " ".join(" ".join(page(name) for name in PAGES_OF_MODELS).split())
    assert [name for name in model.parameters() if f"`{name}`" not in text] == []
    assert [departure for departure in model.departures if departure not in text] == []


def test_every_parameter_in_a_table_exists():
    for row in tables("models.md", "Parameter of every model"):
        (name,) = code_in(row[0])
        assert all(name in model.parameters() for model in MODELS.values()), name
    known = set(MODELS)
    for model in MODELS.values():
        known.update(model.parameters())
    for row in tables("models.md", "Parameter") + tables("options.md", "Parameter"):
        assert set(code_in(row[0])) <= known


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(\S+\.md)\)", readme.read_text("utf-8"))
    assert sorted(listed) == [path.name for path in pages]
