"""The real command line, asked without running a command."""

from typer.main import get_command

from fleetvet.cli import app

ROOT_COMMAND = get_command(app)


def all_commands(name="fleetvet", command=ROOT_COMMAND):
    yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from all_commands(f"{name} {word}", child)


def resolve(words):
    """The command that the words after `fleetvet` name, and its arguments."""
    command = ROOT_COMMAND
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def unknown_options(words):
    command, arguments = resolve(words)
    known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
    return [word for word in arguments if word.startswith("-") and word.partition("=")[0] not in known]


def parse(words):
    """Raises what a user would be told."""
    command, arguments = resolve(words)
    assert not unknown_options(words), f"no such option: {unknown_options(words)}"
    if command is not ROOT_COMMAND and "--help" not in arguments:  # these options act as they are parsed
        command.make_context("fleetvet", list(arguments))
