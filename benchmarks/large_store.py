"""Time what runs all day, and the console's pages, on ten thousand reports and on a million.

Usage: PYTHONPATH=tests python benchmarks/large_store.py. It needs 8 GB of disk.
"""

import json
import statistics
import tempfile
import timeit
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import requests
from sqlalchemy import text
from support import console, servers
from support.images import hand

import boneage
from boneage.console.accounts import Accounts
from boneage.console.server import serving_http
from boneage.settings import Settings
from boneage.store import figures, leases, queries
from boneage.store.database import Store, StoreAddress
from boneage.store.states import JobStatus
from boneage.store.tables import now

SIZES = (10_000, 1_000_000)
DAYS = 3650
# Ten years of studies, three to a child, of which one in fifty was rejected and one in ten is
# delayed. The oldest tenth is verified, the fifth to the seventh are an archive's experiments, and
# retention has removed the files of the first four. The newest 500 jobs are waiting.
FILL = [
    """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
INSERT INTO images (id, original_id, standing, sop_instance_uid, study_uid, accession, patient_id,
                    issuer, patient_name, search_text, birth_date, study_date, subject_json, device,
                    view, relabelled, checksum, lossy, compared, decoded, thumbnail)
SELECT n, n, 'current', '2.25.' || n, '2.24.' || n, 'A' || n, 'P' || (n / 3),
       '', 'NAME' || (n / 3) || '^GIVEN', 'name' || (n / 3) || ' given p' || (n / 3) || ' a' || n,
       born.day, studied.day, '{}', 'Device ' || (n % 20), '', n < 0, '' || n, n < 0, n > 0, n > 0,
       :thumbnail
FROM numbers JOIN days born ON born.id = n / 3 % 3650
             JOIN days studied ON studied.id = (n - 1) / (:last / 10000) * 365 / 1000
ORDER BY n
""",
    """
INSERT INTO results (id, image_id, model_version, findings_json)
SELECT id, id, 'one', '{"method"\\: null, "model_version"\\: null}' FROM images
""",
    """
INSERT INTO reports (id, image_id, original_id, version, job_id, result_id, issued_at, conclusion,
                     assessment_json, review_json, state)
SELECT id, id, id, 1, id, id, CURRENT_TIMESTAMP,
       CASE WHEN id % 10 = 1 THEN 'delayed' WHEN id % 50 > 0 THEN 'normal' END,
       (SELECT assessment FROM samples), (SELECT review FROM samples WHERE id <= :last / 10),
       CASE WHEN id <= :last / 10 THEN 'verified' ELSE 'preliminary' END
FROM images
""",
    """
INSERT INTO jobs (id, image_id, report_id, status, batch, received_at, files_since, attempts,
                  destinations)
SELECT images.id, images.id, images.id,
       CASE WHEN images.id > :last - 500 THEN 'waiting' WHEN images.id % 50 = 0 THEN 'rejected'
            ELSE 'assessed' END,
       images.id / (:last / 10) IN (4, 5, 6), days.at,
       CASE WHEN images.id > 0.4 * :last THEN days.at END, 0, '[]'
FROM images JOIN days ON days.id = (images.id - 1) / (:last / 10000) * 365 / 1000
ORDER BY images.id
""",
    """
INSERT INTO outputs (id, report_id, kind, series_uid, sop_class_uid, sop_instance_uid)
SELECT id, id, 'sr', '', '', '2.26.' || id FROM jobs
""",
    """
INSERT INTO deliveries (id, output_id, job_id, destination, batch, state, attempts, queued_at,
                        due_at)
SELECT id, id, id, 'PACS', batch, CASE WHEN id % 2000 = 0 THEN 'refused' ELSE 'sent' END, 1,
       received_at, received_at
FROM jobs
""",
    """
INSERT INTO accesses (at, login, action, job_id)
SELECT received_at, 'reader' || (id / 1000), 'viewed', id FROM jobs ORDER BY id
""",
]
WORK = {
    "Claim a job": lambda store: leases.claim(store, 60),
    "List the newest 50 rejected": lambda store: queries.list_jobs(store, JobStatus.REJECTED, 50),
    "Sweep": leases.sweep,
    "Health": figures.overview,
    "List what is withdrawn": queries.withdrawn,
}
YEARS_AGO = [now().date() - timedelta(days=365 * years) for years in range(10)]
PAGES = {
    "Worklist": "/?status=",
    "Worklist, far down": "/?status=&before=5000",
    "Refused deliveries": "/?delivery=refused",
    "Rejected studies": "/?status=rejected",
    "Delayed, in the last year": f"/?conclusion=delayed&since={YEARS_AGO[1]}",
    "Over five years old": f"/?until={YEARS_AGO[5]}",
    "Verified": "/?review=verified",
    "A filter that nothing matches": "/?conclusion=advanced",
    "Two broad filters that share nothing": f"/?review=verified&since={YEARS_AGO[3]}",
    "Delayed, over five years old": f"/?conclusion=delayed&until={YEARS_AGO[5]}",
    "Unverified, over nine years old": f"/?review=unverified&until={YEARS_AGO[9]}",
    "Two filters that share nothing in any year": "/?status=rejected&conclusion=normal",
    "A common name, verified": "/?q=given&review=verified",
    "A whole ID or accession": "/?status=&q=P1234",
    "A rare name": "/?q=name1234+given",
    "A common name": "/?q=given",
    "Two letters that nobody has": "/?q=xu",
    "A link from a PACS": "/studies?accession=A5001",
    "A study": "/studies/5001",
    "Quality": "/quality",
    "Audit": "/audit",
    "Audit of a child": "/audit?patient=P1234",
    "Audit of a login": "/audit?login=reader3",
    "Audit of old days": f"/audit?until={YEARS_AGO[5]}",
    "Reports by accession": "/api/v1/reports?accession=A5001",
    "Reports by patient": "/api/v1/reports?patient_id=P1234",
    "Metrics": "/metrics",
}


def fill(store: Store, last: int) -> None:
    store.prepare()
    start, record = now() - timedelta(days=DAYS - 1), boneage.assess(hand()).as_dict()
    moments = (start + timedelta(days=number) for number in range(DAYS))
    days = [{"id": n, "day": each.date(), "at": each} for n, each in enumerate(moments)]
    review = {"reviewer": "Test", "at": f"{start:%Y%m%d%H%M%S}", "months": 120, "sex": "M"}
    with store.rebuilding() as session:
        for statement, values in (
            ("CREATE TEMP TABLE days (id integer PRIMARY KEY, day date, at timestamp)", {}),
            ("INSERT INTO days VALUES (:id, :day, :at)", days),
            ("CREATE TEMP TABLE samples (assessment json, review json)", {}),
            (
                "INSERT INTO samples VALUES (:record, :review)",
                {"record": json.dumps(record), "review": json.dumps(review)},
            ),
            *((each, {"last": last, "thumbnail": bytes(576)}) for each in FILL),
        ):
            session.execute(text(statement), values)
    if store.engine.name == "postgresql":
        with store.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
            connection.execute(text("VACUUM ANALYZE"))  # As its autovacuum would have.
    console.add_accounts(store)


def median(call: Callable[[], object], times: int) -> float:
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=times))


def milliseconds(store: Store) -> list[float]:
    port, token = servers.free_port(), Accounts(store).new_token("program")
    with serving_http(Settings(http_port=port), store), requests.Session() as browser:
        url, browser.trust_env = f"http://127.0.0.1:{port}", False
        browser.post(f"{url}/login", {"login": "administrator", "password": console.PASSWORD})

        def load(path: str) -> None:
            headers = {"Authorization": f"Bearer {token}"} if path.startswith("/api") else {}
            answer = browser.get(url + path, headers=headers)
            assert answer.ok, path
            assert "/login" not in answer.url

        # The console works these out as it starts.
        load("/quality")
        load("/?q=xu")
        pages = [median(partial(load, path), 5) for path in PAGES.values()]
    return [median(partial(work, store), 11) for work in WORK.values()] + pages


def column(size: int, database_url: str | None = None) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(StoreAddress(Path(folder, "data"), database_url))
        fill(store, size)
        times = milliseconds(store)
        store.engine.dispose()
    return times


def on_postgresql(size: int) -> list[float]:
    with servers.postgresql() as (url, up), up():
        return column(size, f"{url}/postgres")


if __name__ == "__main__":
    table = [*map(column, SIZES), *map(on_postgresql, SIZES)]
    print("| Milliseconds | SQLite, 10,000 | A million | PostgreSQL, 10,000 | A million |")
    print("|---|---|---|---|---|")
    for name, *times in zip([*WORK, *PAGES], *table, strict=True):
        print(f"| {name} | {' | '.join(f'{each:,.0f}' for each in times)} |")
