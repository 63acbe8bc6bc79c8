"""A module for each interface that is not the SDK, so that the SDK's tests run through it too.

`client(folder, embedder)` is a context manager that gives an object with those methods of the SDK
that the interface has. `TESTS` names the tests, of those that take `db`, to run through it.
"""

import functools
import importlib
import pkgutil


@functools.cache
def faces():
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
