"""The official client, with plain documents for answers and our two kinds of error."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from fleetvet.model.config.operation import Kubernetes
from fleetvet.nodes.scheduler import ANSWER_SECONDS, Refused, SchedulerDown
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.extras import how_to_install

Document = dict[str, Any]
_PAGE = 500
_CONNECTIONS = 512  # as many as nodes may be under test at once
_CONFLICT = 409


class Api:
    def __init__(self, settings: Kubernetes) -> None:
        try:
            import kubernetes
        except ImportError as error:
            raise InputError(f"the client for Kubernetes is missing{how_to_install('kubernetes')}") from error
        client: Any = kubernetes.client  # only some of its versions are typed
        config: Any = kubernetes.config
        access = client.Configuration()
        try:
            try:
                config.load_kube_config(settings.kubeconfig, settings.context, access, persist_config=False)
            except config.ConfigException as error:
                if settings.kubeconfig or settings.context:
                    raise
                try:
                    config.load_incluster_config(access)
                except config.ConfigException:
                    raise error from None
        except Exception as error:  # the client passes on whatever a malformed file causes
            raise InputError(f"{settings.kubeconfig or 'the kubeconfig'}: {cause_of(error)}") from error
        access.connection_pool_maxsize, access.retries = _CONNECTIONS, 1
        connection = client.ApiClient(access)
        self.core, self.batch = client.CoreV1Api(connection), client.BatchV1Api(connection)


def text_of(purpose: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> str:
    """Calls a method of the client. Its own models are left out: they take seconds to build for a large cluster."""
    from kubernetes.client import ApiException
    from urllib3.exceptions import HTTPError

    try:
        response = method(*arguments, **options, _preload_content=False, _request_timeout=ANSWER_SECONDS)
        status, body = response.status, response.data
    except ApiException as error:
        status, body = error.status, error.body or error.reason
    except ValueError as error:  # the client checks a document before it sends it
        raise Refused(f"Kubernetes does not {purpose}: {' '.join(str(error).split()):.400}") from error
    except (HTTPError, OSError) as error:
        raise SchedulerDown(f"Kubernetes does not {purpose}: {getattr(error, 'reason', error)}") from error
    text = body.decode(errors="replace") if isinstance(body, bytes) else str(body)
    if 200 <= status < 300:
        return text
    with suppress(ValueError, LookupError, TypeError):
        text = json.loads(text)["message"]
    cause = "a conflict: someone else changed it at the same moment" if status == _CONFLICT else f"{text:.400}"
    raise (Refused if 400 <= status < 500 else SchedulerDown)(f"Kubernetes does not {purpose}: {cause}")


def call(purpose: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Document:
    try:
        return dict(json.loads(text_of(purpose, method, *arguments, **options)))
    except ValueError as error:
        raise SchedulerDown(f"Kubernetes does not {purpose}: its answer is not JSON") from error


def items_of(purpose: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Document]:
    while True:
        page = call(purpose, method, *arguments, limit=_PAGE, **options)
        yield from page["items"]
        if not (token := page["metadata"].get("continue")):
            return
        options["_continue"] = token


def condition_of(item: Document, kind: str) -> Document:
    """Of a node or a pod; empty if it has none of that type."""
    return next((one for one in item.get("status", {}).get("conditions", ()) if one["type"] == kind), {})
