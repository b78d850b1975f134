"""Import scikit-learn in a third of the time.

On its way it loads scipy.stats and, if installed, pandas. That takes longer than most jobs do, and
none of them needs scikit-learn to use either.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Postponed(ModuleType):
    """Gives way to the real module if anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def import_scikit_learn() -> None:
    # None makes a module seem not to be installed, which is only safe for optional ones.
    stand_ins: dict[str, Any] = {"scipy.stats": _Postponed("scipy.stats"), "pandas": None}
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        import_module("sklearn")
    finally:
        for name, stand_in in stand_ins.items():
            if name in sys.modules and sys.modules[name] is stand_in:
                del sys.modules[name]
