"""Start-up and shutdown."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.errors import StartupError
from app.server import run
from tests.jobs import has_exited, make_endless_job, wait_for_job_process
from tests.service import Server, assert_status, submit_job, wait_until


@pytest.fixture(autouse=True)
def _clear_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("GRAFTWOOD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GRAFTWOOD_DATABASE_URL", f"sqlite:///{tmp_path}/graftwood.db")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "other.example"])
def test_non_loopback_host_requires_key(host, monkeypatch):
    monkeypatch.setenv("GRAFTWOOD_API_KEY", "")
    monkeypatch.delattr(run, "_bind_socket")
    with pytest.raises(StartupError) as raised:
        run.run_server(host, 0)
    assert raised.value.code == "api_key_required"


@pytest.mark.parametrize(
    ("name", "value"),
    [("PREDICT_KEY", "secret"), ("CORS_ORIGINS", "*"), ("JOB_SECONDS", "secret"), ("ROOT_PATH", "secret/")],
)
def test_invalid_setting_error_names_variable_but_not_value(name, value, monkeypatch):
    monkeypatch.setenv(f"GRAFTWOOD_{name}", value)
    with pytest.raises(StartupError, match=f"GRAFTWOOD_{name}") as raised:
        run.run_server("127.0.0.1", 0)
    assert raised.value.code == "invalid_setting"
    assert "secret" not in str(raised.value)


def test_port_in_use_raises_bind_failed():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(StartupError, match="--port") as raised:
        run.run_server("127.0.0.1", listener.getsockname()[1])
    assert raised.value.code == "bind_failed"


def test_worker_imports_no_numeric_or_web_library():
    script = "import sys, app.server.run; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "fastapi"}.isdisjoint(modules)


def test_sigint_answers_waiting_requests_and_requeues_job(create_database):
    with Server(create_database()) as server, ThreadPoolExecutor(1) as executor:
        job_id = submit_job(server.api, make_endless_job(server.api))
        pending_response = executor.submit(server.api.get, f"/v1/jobs/{job_id}?wait=100")
        wait_for_job_process(server)
        wait_until(lambda: assert_status(server.api.get(f"/v1/jobs/{job_id}"))["progress"] > 0)
        descendants = server.get_descendants()
        for process in (server.process, *descendants):  # as a terminal does
            process.send_signal(signal.SIGINT)
        assert server.process.wait(8) == 0
        assert assert_status(pending_response.result())["status"] in ("queued", "running")
        wait_until(lambda: all(map(has_exited, descendants)), 10)
        assert "Traceback" not in server.log
        assert '"level":"error"' not in server.log
