"""Translate the kernels to C once, then compile that C per instruction set and dtype."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("src/emknn")
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mavx512vnni"]
# name: (bytes in a vector, compiler flags). "lanes64" is the AVX-512 source lowered to AVX2, so
# that its lane width can be tested on any machine; it is built only when asked for.
INSTRUCTION_SETS = {
    "baseline": (16, []),
    "avx2": (32, AVX2),
    "avx512": (64, AVX512),
    "lanes64": (64, AVX2),
}
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-Wno-psabi"]


def chosen_instruction_sets() -> list[str]:
    if platform.machine().lower() not in {"x86_64", "amd64"}:
        return ["baseline"]
    return os.environ.get("EMKNN_BUILD_ISAS", "baseline,avx2,avx512").split(",")


def kernel_build(source: str, isa: str, bits: int) -> Extension:
    """One module, from a short C file that sets the vector type and includes the shared C."""
    name = "_core" if (isa, bits) == ("baseline", 64) else f"_core_{isa}_{bits}"
    vector_bytes, isa_flags = INSTRUCTION_SETS[isa]
    stub = Path("build", f"{name}.c")
    text = (
        f"#define VECTOR_BYTES {vector_bytes}\n#define REAL_BYTES {bits // 8}\n"
        f'#define PyInit__core PyInit_{name}\n#include "{Path(source).resolve()}"\n'
    )
    if not stub.exists() or stub.read_text() != text:
        stub.write_text(text)
    return Extension(
        f"emknn.{name}",
        [str(stub)],
        depends=[source, str(PACKAGE / "kernels/simd.h")],
        include_dirs=[str(PACKAGE / "kernels")],
        extra_compile_args=FLAGS + isa_flags + os.environ.get("EMKNN_CFLAGS", "").split(),
    )


# Cython's own support code is most of a module's compile time, so the builds share one copy.
core, support = cythonize(
    [
        Extension("emknn._core", [str(PACKAGE / "_core.pyx")]),
        Extension("emknn._cyutility", ["build/_cyutility.c"], extra_compile_args=["-O2", "-g0"]),
    ],
    shared_utility_qualified_name="emknn._cyutility",
    build_dir="build",
    include_path=[str(PACKAGE)],
)
# emknn._core, the baseline in float64, holds the CPU probe, so it is always built.
builds = {("baseline", 64)} | {(i, bits) for i in chosen_instruction_sets() for bits in (32, 64)}
setup(
    ext_modules=[support, *(kernel_build(core.sources[0], *build) for build in sorted(builds))],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
