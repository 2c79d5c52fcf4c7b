"""The `fieldpick` command: the only code that prints, or ends the process."""

import io
import json
import sys
from typing import NoReturn

import click

from fieldpick.cli.commands import app
from fieldpick.cli.terminal import Call, printable
from fieldpick.errors import FieldpickError


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a class name may not fit the console's encoding
    call = Call(as_json="--json" in arguments)  # it may stand anywhere on the line
    try:
        app(
            [word for word in arguments if word != "--json"] or ["--help"], "fieldpick", standalone_mode=False, obj=call
        )
    except FieldpickError as error:
        _fail(str(error), call)
    except click.UsageError as error:
        _fail(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'fieldpick'} --help`.", call)
    except click.Abort:
        _fail("Stopped. No label is lost; the same command carries on.", call, 130)
    except OSError as error:
        _fail(f"{error.filename or 'The system'}: {error.strerror or error}. Put that right and try again.", call)
    sys.exit(0)


def _fail(message: str, call: Call, code: int = 2) -> NoReturn:
    click.echo(printable(f"error: {message}".split("\n")), err=True)
    if call.as_json:
        click.echo(json.dumps({"error": message}))
    sys.exit(code)
