"""The `fieldpick` command: the only code that prints, or ends the process."""

import json
import sys

import typer

from fieldpick.cli.commands import app
from fieldpick.cli.terminal import Call
from fieldpick.errors import FieldpickError


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    call = Call(as_json="--json" in arguments)  # it may stand anywhere on the line
    try:
        app([word for word in arguments if word != "--json"], prog_name="fieldpick", obj=call)
    except FieldpickError as error:
        _fail(str(error), call)
    except OSError as error:
        _fail(
            f"{error.filename or 'The system'}: {error.strerror or error}. Put that right and run the command again.",
            call,
        )


def _fail(message: str, call: Call) -> None:
    typer.echo(f"error: {message}", err=True)
    if call.as_json:
        typer.echo(json.dumps({"error": message}))
    sys.exit(2)
