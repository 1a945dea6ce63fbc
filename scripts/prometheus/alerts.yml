# Alerts over the metrics of `warehouse-admin status --format prometheus`. docs/guides/marts.md sets them up.
#
# The limits suit a warehouse that runs each minute, archives each hour and loads dimensions each night.
# After a change, run: promtool test rules alerts-test.yml
groups:
  - name: rtdw
    rules:
      # This metric is there even in a warehouse without jobs.
      - alert: RtdwMetricsMissing
        expr: absent(rtdw_unreadable_stores)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus gets no metrics from any warehouse.

      # If cron dies, the file of metrics stays as it was and goes on being served. Only its times give that away.
      - alert: RtdwNothingRuns
        expr: time() - max without (name) (rtdw_job_last_success_timestamp_seconds) > 10 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No job has succeeded for a quarter of an hour, or the metrics are no longer written.

      - alert: RtdwStoreUnreadable
        expr: rtdw_unreadable_stores > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A job, stream or table cannot be read. warehouse-admin status names it.

      # The next run mends most failures, such as a server that was away, so one alone wakes nobody.
      - alert: RtdwJobFailing
        expr: rtdw_job_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Job {{ $labels.name }} is failing. warehouse-admin status shows its error.

      # Lag alone does not tell: a job whose backlog is not known, such as a nightly one, lags ever since its last run.
      # A job with "archive" in its name is taken to run each hour.
      - alert: RtdwJobBehind
        expr: |
          (rtdw_job_lag_seconds{name!~".*archive.*"} > 15 * 60 or rtdw_job_lag_seconds > 2 * 3600)
          and (rtdw_job_unread_bytes > 0 or rtdw_job_unread_messages > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.name }} is {{ $value | humanizeDuration }} behind its input.

      # Even a nightly job succeeds more often. One that never has, and is failing, has its own alert.
      - alert: RtdwJobStopped
        expr: time() - (rtdw_job_last_success_timestamp_seconds > 0) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.name }} has not succeeded for more than a day.

      # These two counts only grow, unless a job is started afresh, which increase() allows for.
      - alert: RtdwRecordsRejected
        expr: increase(rtdw_job_rejected_rows[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.name }} has set bad records aside within the last hour.

      - alert: RtdwRowsLate
        expr: increase(rtdw_job_late_rows[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: Job {{ $labels.name }} has had rows behind its watermark within the last hour.
