"""Messages through Prefect's notification blocks, which keep their secrets on the server."""

from collections.abc import Sequence
from typing import Any

from prefect.blocks.core import Block
from prefect.blocks.notifications import AppriseNotificationBlock
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from fleetvet.support.errors import InputError


class AppriseUrl(AppriseNotificationBlock):
    """Sends to an Apprise URL, such as mailtos://user:password@mail.example.com?to=ops@example.com for e-mail."""

    _block_type_name = "Apprise URL"
    _block_type_slug = "apprise-url"


def load_notifier(name: str) -> Any:
    try:
        block = Block.load(name)
    except (ValueError, KeyError) as error:
        raise InputError(f"the Prefect server has no block {name}; create it on the Blocks page") from error
    if not hasattr(block, "notify"):
        raise InputError(f"the block {name} cannot send messages")
    return block


def notify(blocks: Sequence[str], subject: str, body: str) -> list[str]:
    """Returns what went wrong. One block that fails stops neither the others nor the run."""
    problems, link = [], get_current_settings().ui_url and flow_run.ui_url
    for name in blocks:
        try:
            block = load_notifier(name)
            with block.raise_on_failure():
                block.notify(f"{body}\n{link or ''}".strip(), subject=f"fleetvet: {subject}")
        except Exception as error:  # each service has errors of its own, and their text holds the secret URL
            cause = error if isinstance(error, InputError) else type(error).__name__
            problems.append(f"The message through {name} was not sent: {cause}.")
    return problems
