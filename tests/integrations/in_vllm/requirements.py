"""Print the requirements of the installed vLLM, without those for GPUs, audio and vision."""

import re
from importlib.metadata import requires

UNWANTED = re.compile(
    "(?i)apache-tvm|compressed-tensors|fastsafetensors|flashinfer|humming|instanttensor|nvidia|nvtx"
    "|opencv|opentelemetry|pynvvideo|quack|tilelang|tokenspeed|torch"
)

for requirement in requires("vllm"):
    if "extra ==" not in requirement and not UNWANTED.match(requirement):
        print(requirement.replace("[image]", ""))
