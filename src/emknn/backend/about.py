"""What this installation runs on."""

from emknn import __version__, kernels
from emknn.backend.threads import thread_count


def info() -> dict[str, str | int]:
    """The `version`, the instruction set in use (`isa`) and the default number of `threads`."""
    return {"version": __version__, "isa": kernels.isa, "threads": thread_count(None)}
