"""Numba, as Ringfence sets it up. Loading it and a first kernel takes half a second, so `parallel` puts that off."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from numba import njit, typeof
from numba.core import event  # Numba's documented Event API
from numba.extending import overload, register_jitable

log = logging.getLogger(__name__)


def compiled(function: Callable[..., Any], helpers: Iterable[Callable[..., Any]] = (), **options: Any) -> Any:
    """`function`, compiled on first use and kept on disk. It may call the plain functions in `helpers`.

    The cache on disk only saves time. If it is read-only, damaged or full, the kernel runs all the same.
    """
    for helper in helpers:
        register_jitable(helper)
    settings: Any = {"nogil": True, "error_model": "numpy", **options}
    jit = partial(njit, **settings)
    try:
        dispatcher = jit(cache=True)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        dispatcher = jit()(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal dispatcher
        try:
            return dispatcher(*arguments)
        except Exception as error:
            if not _may_be_of_the_cache(error, dispatcher, arguments):
                raise
        if not _repaired(dispatcher, arguments):
            dispatcher = jit()(function)
        return dispatcher(*arguments)

    # With this, other kernels may call `run`, and get `function` compiled into them.
    overload(run, jit_options=settings, strict=False)(lambda *arguments: function)
    return run


def _may_be_of_the_cache(error: Exception, dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether `error` came before the kernel ran. Kernels open no files, and a damaged cache may raise anything."""
    return isinstance(error, OSError) or not _is_compiled(dispatcher, arguments)


def _is_compiled(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    return tuple(map(typeof, arguments)) in dispatcher.signatures


def _repaired(dispatcher: Any, arguments: tuple[Any, ...]) -> bool:
    """Whether the kernel is ready, after its files have been written anew if they could not be read."""
    if not _is_compiled(dispatcher, arguments):
        with suppress(OSError):
            dispatcher.recompile()  # This empties the kernel's cache.
            dispatcher.compile(tuple(map(typeof, arguments)))
    return _is_compiled(dispatcher, arguments)


class _CompileNotice(event.Listener):
    """Says why a first run waits. Kernels that come from the cache on disk do not set it off."""

    def on_start(self, _: event.Event) -> None:
        log.info("Compiling for this processor. This happens once, and takes up to 30 s.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
