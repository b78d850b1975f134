"""What each command does."""

import warnings
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

from emknn.command.console import note
from emknn.command.imports import import_scikit_learn
from emknn.command.inputs.dataset import Input


@dataclass(frozen=True)
class Settings:
    """The options that every fit takes."""

    standardise: bool = False
    seed: int = 0
    n_jobs: int | None = None


def run(job: str, arguments: dict[str, Any]) -> None:
    """Call `job` ("module.function") with a command's arguments, the shared ones grouped."""

    def group(kind: Any) -> Any:
        return kind(**{f.name: arguments.pop(f.name) for f in fields(kind) if f.name in arguments})

    if "path" in arguments:
        arguments["given"] = group(Input)
    arguments["settings"] = group(Settings)
    module, function = job.split(".")
    import_scikit_learn()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        getattr(import_module(f"{__name__}.{module}"), function)(**arguments)
