"""Prints a type stub of a real TensorRT binding: `python stub.py FOLDER`, with the wheel's own Python.

pybind11 puts each function's signature in its docstring, which gives the parameters and the result's type.
"""

import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path

SIGNATURE = re.compile(r"^(?:\d+\. )?\w*\((.*)\) -> (.+)$", re.MULTILINE)


def load(binary):
    """Without TensorRT's libraries, which no name depends on.

    A copy is made to ask for libm in their place, and for a harmless function instead of those that it
    looks up as it loads. The others are bound lazily, and never called.
    """
    image = binary.read_bytes()
    for pattern, stand_in in (
        (rb"(?<=\0)lib(nv|tensorrt)\w+\.so[.\d]*(?=\0)", b"libm.so.6"),
        (rb"(?<=\0)_ZN\d+nv(caffe|uff)parser\w+(?=\0)", b"getpid"),
        (rb"(?<=\0)(getNvOnnxParserVersion|get\w*PluginRegistry|initLibNvInferPlugins)(?=\0)", b"getpid"),
    ):
        image = re.sub(pattern, lambda found, name=stand_in: name.ljust(len(found.group()), b"\0"), image)
    sys.setdlopenflags(os.RTLD_LAZY)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / binary.name
        copy.write_bytes(image)
        spec = importlib.util.spec_from_file_location(binary.stem, copy)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


class Stub:
    def __init__(self, module):
        self.module = module
        self.classes = {name for name, value in vars(module).items() if isinstance(value, type)}

    def type_of(self, text):
        """A class that was not yet registered when the signature was written has its C++ name there."""
        name = re.split(r"[.:]+", text.strip())[-1]
        name = {"IRuntime": "Runtime", "Dims32": "Dims", "Dims64": "Dims"}.get(name, name)
        return next((known for known in (name, name[1:]) if known in self.classes), "Any")

    def function(self, name, doc):
        signatures = SIGNATURE.findall(doc or "")
        signatures = [each for each in signatures if each[0] != "*args, **kwargs"]
        if not signatures:
            return [f"def {name}(*args, **kwargs) -> Any: ..."]
        lines = []
        for parameters, result in signatures:
            parts = re.split(r"(?:^|, )(\w+): ", parameters)[1:]
            listed = [f"{key}=..." if " = " in rest else key for key, rest in zip(parts[::2], parts[1::2])]
            listed = [re.sub(r"^(in|from|lambda)\b", r"\1_", parameter) for parameter in listed]
            # Python, unlike pybind11, allows no required parameter after an optional one.
            optional = next((index for index, each in enumerate(listed) if "=" in each), len(listed))
            listed[optional:] = [each.split("=")[0] + "=..." for each in listed[optional:]]
            returns = "None" if name == "__init__" else self.type_of(result)
            lines += ["@overload"] * (len(signatures) > 1)
            lines.append(f"def {name}({', '.join(listed)}) -> {returns}: ...")
        return lines

    def members(self, owner):
        for name, value in vars(owner).items():
            if name == "__members__":
                yield "__members__: Any"
            elif name.startswith("_") and name not in ("__init__", "__int__"):
                continue
            elif isinstance(value, type):
                bases = [base.__name__ for base in value.__bases__ if base.__name__ in self.classes]
                yield f"class {name}({', '.join(bases)}):"
                yield from (f"    {line}" for line in [*self.members(value), "..."])
            elif isinstance(value, property):
                signature = SIGNATURE.search(getattr(value.fget, "__doc__", None) or "")
                yield "@property"
                yield f"def {name}(self) -> {self.type_of(signature.group(2)) if signature else 'Any'}: ..."
                if value.fset:
                    yield from (f"@{name}.setter", f"def {name}(self, value) -> None: ...")
            elif callable(value):
                yield from self.function(name, value.__doc__)
            elif name != "None":
                yield f"{name}: Any"


if __name__ == "__main__":
    (binary,) = Path(sys.argv[1]).glob("tensorrt*/tensorrt*.so")
    stub = Stub(load(binary))
    print("from typing import Any, overload", "__version__: str", *stub.members(stub.module), sep="\n")
