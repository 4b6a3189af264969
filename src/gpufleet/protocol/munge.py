"""Make and open munge's credentials through libmunge. A process for each costs more than all else in a request.

The library has a time limit of its own: it gives up on a munged that hangs after about 10 s.
"""

from __future__ import annotations

import ctypes
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_uint32, c_void_p
from functools import cache
from pathlib import Path

from gpufleet.errors import UserError

_LIBRARY = "libmunge.so.2"
_UID_RESTRICTION = 9  # MUNGE_OPT_UID_RESTRICTION
_free = ctypes.CDLL(None).free  # not libc's own: a user may have preloaded jemalloc or tcmalloc


def encode(payload: bytes, reader_uid: int) -> bytes:
    """A credential that only `reader_uid` can open. munged lets each be opened once, within minutes."""
    with _call() as (munge, context, credential):
        _check(munge.munge_ctx_set(context, _UID_RESTRICTION, c_uint32(reader_uid)), context)
        _check(munge.munge_encode(byref(credential), context, payload, len(payload)), context)
        return ctypes.string_at(credential)


def decode(credential: bytes) -> tuple[int, bytes]:
    """The uid that made it, and its payload."""
    size, uid = c_int(), c_uint32()
    with _call() as (munge, context, payload):
        _check(munge.munge_decode(credential, context, byref(payload), byref(size), byref(uid), None), context)
        return uid.value, ctypes.string_at(payload, size.value) if payload else b""


@contextmanager
def _call() -> Iterator[tuple[ctypes.CDLL, c_void_p, c_void_p]]:
    """The library, a context, and a pointer for the result. An expired credential has a result too."""
    munge = _library()
    context, result = c_void_p(munge.munge_ctx_create()), c_void_p()
    try:
        yield munge, context, result
    finally:
        _free(result)
        munge.munge_ctx_destroy(context)


def _check(error: int, context: c_void_p) -> None:
    if error:
        cause = (_library().munge_ctx_strerror(context) or b"error %d" % error).decode(errors="replace")
        raise UserError(f"munge: {cause}. Check that munged runs, with the same key and time as on the other nodes.")


@cache
def _library() -> ctypes.CDLL:
    """The one that belongs to the `munge` on the PATH: in a site's own build, only that knows munged's socket."""
    program = shutil.which("munge")
    beside = sorted(Path(program).resolve().parents[1].glob(f"lib*/{_LIBRARY}"), reverse=True) if program else []
    try:
        munge = ctypes.CDLL(str(beside[0]) if beside else _LIBRARY)  # lib64 comes before lib
    except OSError as error:
        raise UserError(f"{error}. Run this on a node of the cluster, where munge runs.") from error
    munge.munge_ctx_create.restype, munge.munge_ctx_strerror.restype = c_void_p, c_char_p
    munge.munge_ctx_set.argtypes = [c_void_p, c_int]  # the arguments before its "..."
    return munge
