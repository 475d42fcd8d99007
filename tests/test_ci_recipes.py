"""The workflow in docs/ci.md, on a pull request that breaks a model."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """import torch
from model import Model
torch.export.export(Model(), (torch.ones(8),), dynamic_shapes=({0: torch.export.Dim("n", min=2, max=64)},))
"""
MODEL = "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n        return x[{}]\n"


def test_the_workflow_annotates_a_loss_in_the_models_own_file(tmp_path):
    models = tmp_path / "project" / "models"
    models.mkdir(parents=True)
    summary = tmp_path / "summary.md"
    environment = {"PYTHONPATH": str(ROOT), "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}

    def shell(commands):
        start = f'shapesmt() {{ "{sys.executable}" -m shapesmt "$@"; }}\n'
        command = ["bash", "-ec", start + commands]
        return subprocess.run(
            command, cwd=models.parent, env=os.environ | environment, capture_output=True, text=True
        )

    (models / "export.py").write_text(SCRIPT)
    (models / "rows.shape").write_text("dim n in 1..9\n")
    for index in (1, 3):
        (models / "model.py").write_text(MODEL.format(index))
        assert not shell("git init; git add .; git -c user.name=a -c user.email=a commit -m a").returncode
    steps = re.findall(r"(?m)^ +run: (?:\|\n((?: {10}.*\n)+)|(.*))", (ROOT / "docs/ci.md").read_text())
    check, summarise, diff = (shell(textwrap.dedent(block) or line) for block, line in steps)
    assert [done.returncode for done in (check, summarise, diff)] == [1, 1, 1]
    assert "::error file=models/model.py,line=4," in check.stdout
    assert "n=2" in summary.read_text()
    assert "::error file=models/model.py,line=4," in diff.stdout
    assert "Sizes that are lost: n <= 3" in diff.stdout
