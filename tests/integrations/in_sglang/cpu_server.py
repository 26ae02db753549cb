"""SGLang's own server, on a CPU and without its compiled kernels. It takes the same arguments.

The processes that SGLang spawns import this file too, so the stubs are set up on import.
"""

import os
import sys
import tempfile
from importlib.machinery import ModuleSpec

from transformers.utils import is_torchvision_available

STUBBED = ("sgl_kernel", "torchvision", "sglang.srt.multimodal.exact_gpu_image_preprocess")


def stub(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Stub(name, (), {})


class Stub(type):
    """Stands for any name in a stubbed package. SGLang imports such names but never calls them."""

    def __getattr__(cls, name):
        return stub(name)

    def __call__(cls, *_, **__):
        raise NotImplementedError(f"{cls.__name__} needs a package that is stubbed")


class StubImporter:
    def find_spec(self, name, *_):
        is_stubbed = any(f"{name}.".startswith(f"{package}.") for package in STUBBED)
        return ModuleSpec(name, self, is_package=True) if is_stubbed else None

    def create_module(self, _):
        return None

    def exec_module(self, module):
        module.__getattr__ = stub


is_torchvision_available()  # transformers remembers the answer, and so is not fooled by the stub.
sys.meta_path.insert(0, StubImporter())
os.environ |= {"SGLANG_USE_CPU_ENGINE": "1", "SGLANG_HOST_IP": "127.0.0.1"}

if __name__ == "__main__":
    # With no file to meet at, torch would listen on every interface.
    os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{tempfile.mkdtemp()}/store"
    from sglang import launch_server

    launch_server.load_plugins()
    launch_server.run_server(launch_server.prepare_server_args(sys.argv[1:]))
