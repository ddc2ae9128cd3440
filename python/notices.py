"""Finds the licence of a bundled file in the package that installed it."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# The name of a package, and its notices.
Owner = tuple[str, list[Path]]


def _list_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def _ask_conda(file: Path) -> Iterator[Owner]:
    for root in file.parents:
        for record in root.glob("conda-meta/*.json"):
            package = json.loads(record.read_text())
            if str(file.relative_to(root)) in package["files"]:
                installed = [root / name for name in package["files"] if "share/licenses/" in name]
                unpacked = Path(package["extracted_package_dir"], "info/licenses")
                yield record.stem, installed or _list_files(unpacked)


def _ask_pip(file: Path) -> Iterator[Owner]:
    for root in file.parents:
        for record in (*root.glob("*.dist-info/RECORD"), *root.glob("dist-info/*/RECORD")):
            if f"/{file.parent.name}/{file.name}," in record.read_text():
                info = record.parent
                yield info.stem, _list_files(info / "licenses") or sorted(info.glob("L[Ii][Cc]*"))


def _ask_toolkit(file: Path) -> Iterator[Owner]:
    for root in file.parents:
        if (root / "nvvm").is_dir():
            yield "cuda-toolkit", list(root.glob("EULA.txt"))


def _ask_dpkg(file: Path) -> Iterator[Owner]:
    # The package may list it under /lib, which is a link to /usr/lib.
    query = ["dpkg-query", "--search", f"*{str(file).removeprefix('/usr')}"]
    if shutil.which(query[0]):
        for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines():
            name = line.partition(":")[0]
            yield name, list(Path("/usr/share/doc", name).glob("copyright"))


def copy_notices(files: Iterable[Path], destination: Path) -> None:
    """Makes a folder for each package, and INDEX.txt, which names the package of each file."""
    destination.mkdir(exist_ok=True)
    index = []
    for file in files:
        sources = _ask_conda, _ask_pip, _ask_toolkit, _ask_dpkg
        owners = (owner for ask in sources for owner in ask(file.resolve()) if owner[1])
        name, notices = next(owners, ("no notice was found", []))
        index.append(f"{file.name}: {name}\n")
        if not notices:
            print(f"warning: no licence was found for {file}", file=sys.stderr)
        for number, notice in enumerate(notices):
            (destination / name).mkdir(exist_ok=True)
            is_unique = sum(other.name == notice.name for other in notices) == 1
            shutil.copyfile(
                notice, destination / name / f"{'' if is_unique else f'{number}-'}{notice.name}"
            )
    (destination / "INDEX.txt").write_text("".join(index))
