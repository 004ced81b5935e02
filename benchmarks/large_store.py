"""Time what runs all day on a store of ten thousand jobs, and on one of a million.

Usage: PYTHONPATH=tests python benchmarks/large_store.py
"""

import statistics
import tempfile
import timeit
from pathlib import Path

from sqlalchemy import text
from support import servers

from boneage.worker import figures, leases, ledger
from boneage.worker.states import JobStatus
from boneage.worker.store import Store, StoreAddress

# One job in fifty was rejected, and the newest 500 are waiting.
FILL = """
WITH RECURSIVE numbers(n) AS (SELECT :first + 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
INSERT INTO jobs (id, status, standing, batch, received_at, attempts, sop_instance_uid, pixel_print,
                  study_uid, accession, patient_id, issuer, patient_name, destinations)
SELECT n,
       CASE WHEN n > :last - 500 THEN 'waiting' WHEN n % 50 = 0 THEN 'rejected' ELSE 'assessed' END,
       'current', n % 2 = 0, CURRENT_TIMESTAMP, 0, '2.25.' || n, '', '', '', '', '', '', '[]'
FROM numbers
"""
WORK = {
    "Claim a job": lambda store: leases.claim(store, 60),
    "List the newest 50": lambda store: ledger.list_jobs(store, None, 50),
    "List the newest 50 rejected": lambda store: ledger.list_jobs(store, JobStatus.REJECTED, 50),
    "Sweep": leases.sweep,
    "Health": figures.overview,
}


def milliseconds(store: Store) -> list[list[float]]:
    store.prepare()
    columns = []
    for first, last in ((1, 10_000), (10_001, 1_000_000)):
        with store.writing() as session:
            session.execute(text("UPDATE jobs SET status = 'assessed'"))
            session.execute(text(FILL), {"first": first, "last": last})
            if store.engine.name == "postgresql":
                session.execute(text("ANALYZE"))  # As its autovacuum would have.
        runs = (timeit.repeat(lambda w=w: w(store), number=1, repeat=41) for w in WORK.values())
        columns.append([1000 * statistics.median(each) for each in runs])
    store.engine.dispose()
    return columns


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, servers.postgresql() as (url, up), up():
        table = milliseconds(Store(StoreAddress(Path(folder, "a"))))
        table += milliseconds(Store(StoreAddress(Path(folder, "b"), f"{url}/postgres")))
    print("| Milliseconds | SQLite, 10,000 | A million | PostgreSQL, 10,000 | A million |")
    print("|---|---|---|---|---|")
    for name, *times in zip(WORK, *table, strict=True):
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in times)} |")
