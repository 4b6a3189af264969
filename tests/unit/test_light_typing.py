from __future__ import annotations

import json
import typing

import pytest

from gpufleet.common import light_typing


@pytest.mark.parametrize("base", [typing.NamedTuple, light_typing.NamedTuple], ids=["typing", "ours"])
def test_a_named_tuple_acts_as_that_of_typing(base):
    class Module(base):
        """One version."""

        library: str
        version: str = "default"
        cuda: int = 0

        @property
        def name(self):
            return f"{self.library}/{self.version}"

        @classmethod
        def named(cls, name):
            return cls(*name.split("/"))

    module = Module("nccl")._replace(cuda=12)
    assert (module.name, json.dumps(module)) == ("nccl/default", '["nccl", "default", 12]')
    assert repr(Module.named("cudnn/9")) == "Module(library='cudnn', version='9', cuda=0)"
    assert (Module._field_defaults, Module.__doc__) == ({"version": "default", "cuda": 0}, "One version.")
    with pytest.raises(TypeError, match="library"):
        Module()
    for name in ("cuda", "other"):
        with pytest.raises(AttributeError):
            setattr(module, name, 1)
