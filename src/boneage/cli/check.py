"""`boneage check`."""

from typer import Exit

from boneage.cli import options
from boneage.cli.terminal import say, say_json


def check(
    destination: options.Destinations = None,
    data_dir: options.DataDir = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Test the settings, store, broker, model and destinations. Exits with 1 if any fails."""
    from boneage.demo.radiograph import SYNTHETIC_HAND, SYNTHETIC_SUBJECT
    from boneage.service.diagnostics import check_all
    from boneage.settings import load_settings

    settings = load_settings(
        config,
        destinations=destination,
        data_dir=data_dir,
        method=method,
        model=model,
        device=device,
    )
    failed = False
    for finding in check_all(settings, SYNTHETIC_HAND, SYNTHETIC_SUBJECT):
        failed |= not finding.ok
        if as_json:
            say_json(vars(finding))
        else:
            say(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.part}: {finding.detail}")
    raise Exit(int(failed))
