import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.install.readme import CALLS, CHECKOUT, README, SERVE
from tests.service import START_TIMEOUT, build_environment, wait_until


def is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/v2/health/ready", trust_env=False).is_success


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed.")
def test_readme_commands_produce_predictions(tmp_path):
    """Only the port differs, so that the test does not call a server that the user is running."""
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = str(probe_socket.getsockname()[1])
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "bin").symlink_to(Path(sys.executable).parent)
    home = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    shell = {"cwd": tmp_path, "env": build_environment() | home, "text": True}
    with subprocess.Popen(["sh", "-c", f"exec {SERVE.replace('8000', port)}"], **shell) as server:
        try:
            wait_until(lambda: server.poll() is not None or is_ready(port), START_TIMEOUT)
            assert server.poll() is None
            output = subprocess.check_output(["sh", "-ec", "".join(CALLS).replace("8000", port)], **shell)
        finally:
            server.terminate()
    assert '"status":"succeeded"' in output
    assert re.findall(r"^E1,(\d),", output, re.MULTILINE) == ["6", "6"]
    assert '"verdict":"' in output
    assert re.search(r"if \w+ .* then \d", output)
    assert "about:blank" not in output, "A request returned a problem document."


def test_readme_links_every_manual_page():
    linked = set(re.findall(r"\]\((docs/[^)#]+)", README))
    assert linked >= {f"docs/{page.name}" for page in CHECKOUT.glob("docs/*.md")}
    assert [link for link in linked if not (CHECKOUT / link).exists()] == []
