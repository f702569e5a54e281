import sqlite3
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import ringfence as rf
from ringfence.cli import app


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "sizes.fence"
    rf.fit(pl.DataFrame({"金\t额": np.random.default_rng(0).normal(100, 5, 500)}), random_state=0).save(path)
    return path


def export(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)])


def test_standard_output_and_a_file_get_the_same_working_query(model, tmp_path):
    query = export(model, "--to", "sql", "--table", "payments").stdout
    assert export(model, "--to", "sql", "--table", "payments", "-o", tmp_path / "query.sql").exit_code == 0
    assert (tmp_path / "query.sql").read_text("utf-8") == query
    database = sqlite3.connect(":memory:")
    database.execute('CREATE TABLE payments AS SELECT 100 AS "金\t额" UNION SELECT 900')
    assert [row[0] for row in database.execute(query)] == [900]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "nftables"], "with --for nftables"),
        (["--to", "pf"], "Choose one of"),
        (["--to", "sql", "--enforce"], "no use"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(model, tmp_path, arguments, message):
    (tmp_path / "rules").write_text("earlier")
    result = export(model, *arguments, "-o", tmp_path / "rules")
    assert (result.exit_code, (tmp_path / "rules").read_text()) == (2, "earlier")
    assert message in result.stderr


def test_the_model_is_never_overwritten(model):
    assert export(model, "--to", "sql", "-o", model).exit_code == 2


def test_starts_without_scikit_learn(model):
    command = [sys.executable, "-X", "importtime", "-c", "import ringfence.cli as c; c.main()", "export", model]
    imports = subprocess.run([*command, "--to", "sql"], capture_output=True, text=True, check=True).stderr
    assert "sqlglot" in imports
    assert "sklearn" not in imports


def test_once_more_is_allowed_the_header_no_longer_claims_the_old_detection():
    sizes = np.random.default_rng(0).integers(500, 900, 300)
    flows = pl.DataFrame({"dst_port": 443, "protocol": "tcp", "orig_bytes": 500, "reply_bytes": sizes})
    model = rf.fit(flows, target="nftables", random_state=0)
    wider = model.allow(flows.head(1).with_columns(reply_bytes=10**9))
    assert "100 times as large" in model.export("nftables")
    assert "100 times as large" not in wider.export("nftables")
