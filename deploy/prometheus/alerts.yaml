# For Prometheus's rule_files. Scrape the node's /metrics under the job name "boneage".
groups:
  - name: boneage
    rules:
      - alert: BoneageDown
        expr: up{job="boneage"} == 0 or absent(up{job="boneage"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The node, or its database, does not answer. Run `boneage check`.

      - alert: BoneageStudiesWaiting
        expr: boneage_oldest_live_job_seconds > 300
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A study has waited over five minutes for a worker. Check the workers and Redis.

      - alert: BoneageResultsWaiting
        expr: boneage_oldest_live_delivery_seconds > 300
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A result has waited over five minutes for a destination. Run `boneage check`.

      - alert: BoneageJobsFailed
        expr: boneage_jobs_failed > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An image has no result. See `boneage jobs --status failed`.

      - alert: BoneageDeliveriesRefused
        expr: boneage_deliveries_refused > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A destination refused a result. Mend the cause, and run `boneage jobs retry`.

      - alert: BoneageReportsDisputed
        expr: boneage_reports_disputed > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An image has come under two patients. See `boneage jobs withdrawn`.

      - alert: BoneageWithdrawalUntold
        # What you remove by hand stays listed, so this fires only for a new one.
        expr: boneage_deliveries_withdrawn > min_over_time(boneage_deliveries_withdrawn[1d])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A destination holds a wrong report. See `boneage jobs withdrawn`.

      - alert: BoneageDiskLow
        # Keep this well above min_free_mib, below which images are refused.
        expr: boneage_free_disk_bytes < 2 * 1024 ^ 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Under 2 GiB are free. Make room, or set retention_days.
