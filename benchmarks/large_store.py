"""Time what runs all day, and the console's pages, on ten thousand jobs and on a million.

Usage: PYTHONPATH=tests python benchmarks/large_store.py
"""

import json
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import requests
from sqlalchemy import text
from support import console, servers
from support.images import hand

import boneage
from boneage.console.server import serving_http
from boneage.settings import Settings
from boneage.store import figures, leases, queries
from boneage.store.database import Store, StoreAddress
from boneage.store.states import JobStatus

# Each child has three studies, one in fifty was rejected, and the newest 500 are waiting. A tenth
# came in the last year, which is what the quality page reads.
FILL = [
    """
WITH RECURSIVE numbers(n) AS (SELECT :first + 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
INSERT INTO images (id, original_id, standing, sop_instance_uid, study_uid, accession, patient_id,
                    issuer, patient_name, search_text, birth_date, study_date, subject_json, device,
                    view, relabelled, checksum, lossy, compared, decoded)
SELECT n, n, 'current', '2.25.' || n, '2.24.' || n, 'A' || n, 'P' || (n / 3),
       '', 'NAME' || (n / 3) || '^GIVEN', 'name' || (n / 3) || ' given p' || (n / 3) || ' a' || n,
       '2016-03-14', '2026-06-01', '{}', 'Device ' || (n % 20), '', n < 0, '' || n, n < 0, n > 0,
       n > 0
FROM numbers
""",
    """
INSERT INTO results (id, image_id, model_version, findings_json)
SELECT id, id, 'one', '{"method"\\: null, "model_version"\\: null}' FROM images WHERE id >= :first
""",
    """
INSERT INTO reports (id, image_id, original_id, version, job_id, result_id, issued_at, conclusion,
                     assessment_json, state)
SELECT id, id, id, 1, id, id, CURRENT_TIMESTAMP, CASE WHEN id % 50 > 0 THEN 'normal' END,
       '{assessment}', 'preliminary'
FROM images WHERE id >= :first
""",
    """
INSERT INTO jobs (id, image_id, report_id, status, batch, received_at, attempts, destinations)
SELECT id, id, id,
       CASE WHEN id > :last - 500 THEN 'waiting' WHEN id % 50 = 0 THEN 'rejected'
            ELSE 'assessed' END,
       id < 0, CASE WHEN id > 0.9 * :last THEN CURRENT_TIMESTAMP ELSE '2001-01-01 00:00:00' END,
       0, '[]'
FROM images WHERE id >= :first
""",
    """
INSERT INTO outputs (id, report_id, kind, series_uid, sop_class_uid, sop_instance_uid)
SELECT id, id, 'sr', '', '', '2.26.' || id FROM reports WHERE id >= :first
""",
    """
INSERT INTO deliveries (id, output_id, job_id, destination, batch, state, attempts, queued_at,
                        due_at)
SELECT id, id, id, 'PACS', id < 0, CASE WHEN id % 2000 = 0 THEN 'refused' ELSE 'sent' END, 1,
       CURRENT_TIMESTAMP, CURRENT_TIMESTAMP
FROM outputs WHERE id >= :first
""",
]
WORK = {
    "Claim a job": lambda store: leases.claim(store, 60),
    "List the newest 50 rejected": lambda store: queries.list_jobs(store, JobStatus.REJECTED, 50),
    "Sweep": leases.sweep,
    "Health": figures.overview,
    "List what is withdrawn": queries.withdrawn,
}
PAGES = {
    "Worklist": "/",
    "Worklist, refused deliveries": "/?delivery=refused",
    "Search for a whole ID or accession": "/?q=P1234",
    "Search for a rare name": "/?q=name1234+given",
    "A filter that nothing matches": "/?conclusion=advanced",
    "A study": "/studies/5000",
    "Quality": "/quality",
}


def fill(store: Store, first: int, last: int) -> None:
    result = json.dumps(boneage.assess(hand()).as_dict()).replace("'", "''").replace(":", r"\:")
    with store.rebuilding() as session:
        session.execute(
            text("UPDATE jobs SET status = 'assessed', received_at = '2001-01-01 00:00:00'")
        )
        for statement in FILL:
            session.execute(
                text(statement.replace("{assessment}", result)), {"first": first, "last": last}
            )
        if store.engine.name == "postgresql":
            session.execute(text("ANALYZE"))  # As its autovacuum would have.


def median(call: Callable[[], object], times: int) -> float:
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=times))


def milliseconds(store: Store) -> list[list[float]]:
    store.prepare()
    console.add_accounts(store)
    columns, port = [], servers.free_port()
    with serving_http(Settings(http_port=port), store), requests.Session() as browser:
        url, browser.trust_env = f"http://127.0.0.1:{port}", False
        browser.post(f"{url}/login", {"login": "viewer", "password": console.PASSWORD})

        def load(path: str) -> None:
            browser.get(url + path).raise_for_status()

        for first, last in ((1, 10_000), (10_001, 1_000_000)):
            fill(store, first, last)
            pages = [median(partial(load, path), 3) for path in PAGES.values()]
            columns.append([median(partial(work, store), 41) for work in WORK.values()] + pages)
    store.engine.dispose()
    return columns


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, servers.postgresql() as (url, up), up():
        table = milliseconds(Store(StoreAddress(Path(folder, "a"))))
        table += milliseconds(Store(StoreAddress(Path(folder, "b"), f"{url}/postgres")))
    print("| Milliseconds | SQLite, 10,000 | A million | PostgreSQL, 10,000 | A million |")
    print("|---|---|---|---|---|")
    for name, *times in zip([*WORK, *PAGES], *table, strict=True):
        cells = (f"{each:.1f}" if each < 10 else f"{each:,.0f}" for each in times)
        print(f"| {name} | {' | '.join(cells)} |")
