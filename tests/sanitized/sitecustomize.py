"""With this folder on its path, Python takes the matcher from the file `SANITIZED_MATCHER`."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location

spec = spec_from_file_location("structured_output.matcher._native", os.environ["SANITIZED_MATCHER"])
sys.modules[spec.name] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
