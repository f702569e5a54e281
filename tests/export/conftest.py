import polars as pl
import pytest

import ringfence as rf
from tests.export import lab
from tests.export.databases import DATABASES, Database
from tests.export.firewalls import Firewall

# Each file, its label, the label of normal rows, and columns to leave out.
TABLES = {
    "flows": ("flows/cicids2017/all_days_stratified_12k.csv", "Label", "BENIGN"),
    "credit": ("finance/german_credit_named.csv", "credit_risk", "good"),
}


@pytest.fixture(scope="session", params=TABLES)
def real_table(request, public_data):
    """Rules fitted on part of a public table's normal rows, and the whole table with an id in front."""
    path, label, normal = TABLES[request.param]
    table = rf.read_table(public_data / path)
    rules = rf.fit(table.filter(pl.col(label) == normal).drop(label).head(1000), random_state=0).rules
    return rules, table.select(rules.schema.names).with_row_index("id").cast({"id": pl.Int64})


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    with DATABASES[request.param]() as run:
        yield Database(request.param, run)


@pytest.fixture(params=["nftables", "iptables"])
def firewall(request):
    return Firewall(request.param)


@pytest.fixture
def pair():
    with lab.hosts(2) as hosts:
        yield hosts
