from pathlib import Path

from fleetvet import progress
from fleetvet.config.operation import Verify
from fleetvet.store.stages import Run
from fleetvet.tasks.stage import stage
from fleetvet.verify.request import BundleFile, Request
from fleetvet.verify.run import verify_machine


# Never retried: a second, clean try must not hide a wrong result.
@stage("verify", retries=0)
def verify(run: Run, settings: Verify) -> str:
    """Verifies this machine, and returns the result file for `collect`."""
    progress.begin("Verifying this machine")
    request = Request(
        devices=tuple(settings.devices),
        expected_devices=settings.expect_devices,
        suites=tuple(settings.suites),
        bundles=tuple(BundleFile(bundle.path, bundle.sha256) for bundle in settings.bundles),
        soak_seconds=settings.soak,
    )
    return str(verify_machine(request, Path(run.config.out, "verify", run.id)))
