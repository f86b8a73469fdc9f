import os
import subprocess
import sys

SOURCE = "from weedctl.vision.kernel import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


def run(folder, **environment):
    kept = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", "import sample; print(sample.twice(2), sample.twice(2.5))"]
    done = subprocess.run(command, cwd=folder, env=kept | environment, capture_output=True, text=True, check=True)
    assert done.stdout == "4 5.0\n"
    return done.stderr


def locked_install(folder):
    """A file in the cache folder's place stops root too."""
    (folder / "sample.py").write_text(SOURCE)
    (folder / "__pycache__").touch()
    return folder


def test_a_read_only_install_compiles_once_into_the_users_cache_and_says_so_once(tmp_path):
    home = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert run(locked_install(tmp_path), **home).count("Compiling for this computer, once.") == 1
    assert run(tmp_path, **home) == ""


def test_with_nowhere_to_write_it_still_runs_and_says_how_to_wait_less(tmp_path):
    told = run(locked_install(tmp_path), XDG_CACHE_HOME=str(tmp_path / "__pycache__"))
    assert told.count("set NUMBA_CACHE_DIR") == 1
