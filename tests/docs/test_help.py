"""What a newcomer is told."""

import pytest
from command_line import all_commands
from support import fleetvet

COMMANDS = dict(all_commands())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_all_that_it_takes_have_help(name):
    assert COMMANDS[name].help
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if hasattr(command, "commands")])
def test_no_summary_is_cut_short(name):
    listed = fleetvet(*name.split()[1:], "--help").stdout.split("Show this message and exit.")[1]
    assert "..." not in listed
    assert [command for command in COMMANDS[name].commands if f"\n  {command} " not in listed] == []
