"""The package works away from the checkout, without PyTorch."""

import json
import subprocess
import sys
import venv

from PIL import Image

from conftest import ROOT
from toy_detector import scene


def test_a_wheel_and_a_git_url_install_and_explain(tmp_path, toy_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    built = run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    venv.create(tmp_path / "env")
    python, vxcode = (tmp_path / "env" / "bin" / name for name in ("python", "vxcode"))
    pip = (sys.executable, "-m", "pip", "--python", python)
    Image.fromarray(scene()).save(tmp_path / "photo.png")

    for source in (next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run(*pip, "uninstall", "--yes", "vxcode-onnx")
        assert not vxcode.exists()
        installed = run(*pip, "install", "--no-compile", source)
        assert installed.returncode == 0, installed.stderr
        explained = run(vxcode, "explain", toy_path, "photo.png", "--json", "--mode=deletion")
        assert explained.returncode == 0, explained.stderr
        assert json.loads(explained.stdout)[0]["order"][0] == 53

    assert "No module named 'torch'" in run(python, "-c", "import torch").stderr
    assert "'export' extra" in run(vxcode, "demo").stderr
    assert list((tmp_path / "env").rglob("vxcode_onnx/data/coffee.jpg"))
