"""The package's ctypes structures have the layout of those in attn/runtime.h."""

import ctypes
import re

from attnc import _native as native
from harness.tools import ROOT, read_setting, succeed


def test_structures_match_the_header(tmp_path):
    checks = []
    for name, structure in vars(native).items():
        is_structure = isinstance(structure, type) and issubclass(structure, ctypes.Structure)
        if not is_structure or structure in (ctypes.Structure, native.Sized):
            continue
        theirs = "attn" + re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)
        for field, kind in structure._fields_:
            checks.append(f"offsetof({theirs}, {field}) == {getattr(structure, field).offset}")
            checks.append(f"sizeof((({theirs} *)0)->{field}) == {ctypes.sizeof(kind)}")
        # Only a structure that states its size may leave out fields at its end.
        relation = ">=" if issubclass(structure, native.Sized) else "=="
        checks.append(f"sizeof({theirs}) {relation} {ctypes.sizeof(structure)}")
    assert any("attn_member_info" in check for check in checks)
    checks += [f"ATTN_{name} == {getattr(native, name)}" for name in ("INTERRUPTED", "MAX_DIMS")]
    source = tmp_path / "check.c"
    lines = (f'_Static_assert({check}, "");' for check in checks)
    source.write_text("\n".join(['#include "attn/runtime.h"', *lines]))
    succeed(read_setting("CMAKE_C_COMPILER"), "-fsyntax-only", f"-I{ROOT}/runtime/include", source)
