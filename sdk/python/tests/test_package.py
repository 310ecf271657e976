"""The package as a user gets it: a wheel, and the guide."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

PROJECT = Path(__file__).parent.parent


def test_the_wheel_runs_the_guide_outside_the_checkout(tmp_path: Path) -> None:
    def python(*args: str, cwd: Path = tmp_path, path: str = "") -> str:
        env = {**os.environ, "PYTHONPATH": path}
        done = subprocess.run([sys.executable, *args], cwd=cwd, env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # The wheel is made from the source archive, as an installer would make it.
    python("-m", "hatchling", "build", "-t", "sdist", "-d", str(tmp_path), cwd=PROJECT)
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path / "source")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path), cwd=next(tmp_path.glob("source/*")))
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert (site / "halfpast/py.typed").exists()
    metadata = next(site.glob("*.dist-info/METADATA")).read_text()
    assert re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata, re.MULTILINE) == ["httpx"]

    loaded = python("-c", "import halfpast, sys; print([halfpast.__file__, *sys.modules])", path=str(site))
    origin, *modules = ast.literal_eval(loaded)
    assert Path(origin).is_relative_to(site)
    assert not {"psycopg", "sqlalchemy", "pymysql"} & set(modules)

    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / "../../docs/python-client.md").read_text(), re.DOTALL)
    guide = "\n".join(blocks)
    (tmp_path / "guide.py").write_text(guide)
    assert python("guide.py", path=str(site)).splitlines() == re.findall(r"# prints (.*)", guide)
