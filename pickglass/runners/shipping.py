"""The installed pickglass as a source package, for workers that lack it."""

import shutil
import tempfile
from importlib.metadata import requires
from pathlib import Path

import pickglass


def source_package(*also: str) -> str:
    """Returns its path, in a new temporary folder.

    It requires what pickglass does, and `also`: Beam installs a package without its extras.
    """
    needs = [each for each in requires("pickglass") or () if "extra ==" not in each]
    settings = {
        "name": "pickglass",
        "version": pickglass.__version__,
        "install_requires": [*needs, *also],
        "package_data": {"pickglass": ["**/*.*"]},
        "entry_points": {"console_scripts": ["pickglass = pickglass.cli:main"]},
    }
    root = Path(tempfile.mkdtemp(prefix="pickglass-"), f"pickglass-{pickglass.__version__}")
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pickglass.__file__).parent, root / "pickglass", ignore=caches)
    (root / "setup.py").write_text(
        f"from setuptools import *\nsetup(packages=find_packages(), **{settings!r})\n"
    )
    archive = shutil.make_archive(str(root), "gztar", root.parent, root.name)
    shutil.rmtree(root)
    return archive
