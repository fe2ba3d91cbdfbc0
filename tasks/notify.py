"""Messages through Prefect's notification blocks, which keep their secrets on the server."""

import time
from collections.abc import Sequence
from typing import Any

import httpx
from prefect.blocks.core import Block
from prefect.blocks.notifications import AppriseNotificationBlock, CustomWebhookNotificationBlock
from prefect.logging import get_logger
from prefect.settings import get_current_settings
from prefect.utilities.templating import find_placeholders

from fleetvet.support.errors import InputError

_PAUSES = (1, 5)  # seconds


class AppriseUrl(AppriseNotificationBlock):
    """Sends to an Apprise URL, such as mailtos://user:password@mail.example.com?to=ops@example.com for e-mail."""

    _block_type_name = "Apprise URL"
    _block_type_slug = "apprise-url"


class Undelivered(Exception):
    """The message is a sentence, and holds no secret."""


def load_notifier(name: str) -> Any:
    try:
        block = Block.load(name)
    except (ValueError, KeyError) as error:
        raise InputError(f"the Prefect server has no usable block {name}; create it on the Blocks page") from error
    if not hasattr(block, "notify"):
        raise InputError(f"the block {name} cannot send messages")
    if isinstance(block, CustomWebhookNotificationBlock) and not block.json_data and not block.form_data:
        # Without a template it would post an empty body.
        block.json_data = {"text": "{{subject}}\n{{body}}"} if not has_text(block) else None
    return block


def has_text(block: Any) -> bool:
    """A Custom Webhook sends only what its templates name."""
    if not isinstance(block, CustomWebhookNotificationBlock):
        return True
    templates: list[Any] = [block.url, block.params, block.json_data, block.form_data, block.headers]
    return any(found.name in ("body", "subject") for one in templates if one for found in find_placeholders(one))


def deliver(name: str, subject: str, body: str, pauses: Sequence[float] = _PAUSES) -> None:
    """Tries again after each pause."""
    for pause in [*pauses, None]:
        try:
            block = load_notifier(name)
            with block.raise_on_failure():
                block.notify(body, subject=f"fleetvet: {subject}")
            return
        except Exception as error:  # each service has errors of its own
            if pause is None or isinstance(error, InputError):
                raise Undelivered(f"The message through {name} was not sent: {_cause(error)}.") from None
            time.sleep(pause)


def _cause(error: Exception) -> str:
    """Not the error's own text, which holds the secret URL."""
    if isinstance(error, httpx.HTTPStatusError):
        return f"status {error.response.status_code}"
    return str(error) if isinstance(error, InputError) else type(error).__name__


def notify(blocks: Sequence[str], subject: str, body: str, run_id: object) -> None:
    """For a run that has no results, and perhaps no store. One block that fails does not stop the others."""
    for name in blocks:
        try:
            deliver(name, subject, f"{body}\n{link_to_run(run_id)}".strip())
        except Undelivered as error:
            get_logger("flow_runs").error(str(error), extra={"flow_run_id": str(run_id)})


def link_to_run(run_id: object) -> str:
    """Empty where there is no UI."""
    ui_url = get_current_settings().ui_url
    return f"Run: {ui_url.rstrip('/')}/runs/flow-run/{run_id}" if ui_url else ""
