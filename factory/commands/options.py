"""The arguments and options that several groups of commands share."""

from typing import Annotated

import typer

Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="A manifest, or an output: a folder or s3://bucket/prefix.")
]
TargetOrSet = Annotated[
    str,
    typer.Argument(metavar="TARGET", help="A manifest, an output, or a folder that `factory pick` wrote."),
]
Where = Annotated[
    str | None,
    typer.Option(metavar="SQL", help="Take only the stimuli that meet a condition, such as \"model = 'ps'\"."),
]
NewFolder = Annotated[str, typer.Option(metavar="DIR", help="The local folder to write. It must be new.")]
