"""Outside judges of the HTTP side: Schemathesis on /openapi.json, and promtool on /metrics and the alert rules."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from servers import E2E, request
from test_console import job_over_files

SCHEMATHESIS = "schemathesis==4.32.5"
CHECKS = ("not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
          "response_schema_conformance,unsupported_method")


@pytest.fixture(scope="module")
def schemathesis():
    """Debian has no package of it, so it comes from PyPI into a cache that all checkouts share."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cdcjoin" / SCHEMATHESIS.replace("==", "-")
    if not (home / "bin/schemathesis").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", SCHEMATHESIS], check=True)
    return home / "bin/schemathesis"


@pytest.fixture
def shop(tmp_path):
    with job_over_files(tmp_path) as service:
        service.await_ready()
        yield service
        service.terminate()


def describe_for_this_job(description):
    """Gives the generator the job's names, without which nearly every request would be a 400 or a 404. A valid
    subscription never ends, so that path gets only the requests that are refused."""
    parameters = description["components"]["parameters"]
    parameters["view"]["schema"] = {"type": "string", "enum": ["people", "pages"]}
    parameters["wait.ms"].update(required=True, schema={"type": "integer", "minimum": 0, "maximum": 2})
    for name in "columns", "order":
        parameters[name]["schema"] = {"type": "string", "pattern": "^(id|name)(,id|,-name)?$"}
    values = {"id": {"type": "integer"}, "name": {"type": "string"}}
    parameters["filters"]["schema"] = {"type": "object", "maxProperties": 3, "additionalProperties": False, "properties": {
        column + test: schema for column, schema in values.items() for test in ("", ".ne", ".lt", ".gte", ".in", ".prefix")}}
    description["paths"]["/v1/views/{view}/changes"]["get"]["parameters"].append(
        {"name": "no.such.parameter", "in": "query", "required": True, "schema": {"type": "string"}})
    return description


def test_no_5xx_and_no_reply_outside_the_description(schemathesis, shop, tmp_path):
    description = request(shop.port, "GET", "/openapi.json")[1]
    (tmp_path / "served.json").write_text(json.dumps(description))
    (tmp_path / "fitted.json").write_text(json.dumps(describe_for_this_job(description)))
    for file, mode in ("served.json", "all"), ("fitted.json", "positive"):
        done = subprocess.run([schemathesis, "run", file, "--url", f"http://127.0.0.1:{shop.port}", "--checks", CHECKS,
                               "--mode", mode, "--phases", "coverage,fuzzing" if mode == "all" else "fuzzing",
                               "--seed", "1", "--max-examples", "200", "--no-color"],
                              cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    rows, = (route for route in request(shop.port, "GET", "/v1/status")[1]["http"] if route["route"].endswith("/rows"))
    assert rows["latency"]["count"] > rows["client_errors"] > 0, "some reads must have got through, and some not"


def test_promtool_accepts_the_metrics_and_the_alert_rules(shop):
    subprocess.run(["promtool", "check", "metrics"], input=request(shop.port, "GET", "/metrics")[1], text=True, check=True)
    subprocess.run(["promtool", "check", "rules", E2E.parents[1] / "examples/alerts.yml"], check=True)
