import os
import subprocess
import sys

import pytest

MODULE = """
from pickglass.models.kernels import kernel

@kernel()
def double(value):
    return 2 * value

print(double(21), len(double.stats.cache_hits))
"""


@pytest.mark.parametrize(("mode", "second"), [(0o700, "42 1"), (0o777, "42 0")])
@pytest.mark.long
def test_with_no_writable_install_or_home_only_a_private_cache_is_used(tmp_path, mode, second):
    (tmp_path / "module.py").write_text(MODULE)
    (blocked := tmp_path / "__pycache__").touch()  # a file, since root can write to any folder
    (cache := tmp_path / f"pickglass-kernels-{os.getuid()}").mkdir()
    cache.chmod(mode)
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "TMPDIR": tmp_path, "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, tmp_path / "module.py"]
    said = [subprocess.check_output(command, env=os.environ | places, text=True) for _ in "12"]
    assert said == ["42 0\n", f"{second}\n"]
