"""libmunge is imitated here. The cluster tests use the real one."""

import ctypes
from unittest.mock import Mock

from gpufleet.protocol import munge


def test_a_result_is_freed_by_the_allocator_of_the_process_which_a_user_may_have_replaced(monkeypatch):
    strdup = ctypes.CDLL(None).strdup
    strdup.restype = ctypes.c_void_p

    def encode(result, *_):
        result._obj.value = strdup(b"MUNGE:signed")

    library = Mock(munge_ctx_create=lambda: 1, munge_ctx_set=lambda *_: 0, munge_encode=encode)
    monkeypatch.setattr(munge, "_library", lambda: library)
    assert munge.encode(b"payload", 0) == b"MUNGE:signed"
    library.free.assert_not_called()  # that name leads to libc's, whatever is preloaded
