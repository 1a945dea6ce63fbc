# For each alert, series that make it fire and series that must not. Run: promtool test rules alerts-test.yml
#
# The clock starts at 0. "5+60x9" is 5 and then nine more values, each 60 higher.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: metrics that stop coming
    interval: 1m
    input_series:
      - {series: rtdw_unreadable_stores, values: 0x30 stale}
    alert_rule_test:
      - {alertname: RtdwMetricsMissing, eval_time: 35m}
      - alertname: RtdwMetricsMissing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus gets no metrics from any warehouse.}

  - name: one machine's cron dies, while another only has a nightly job
    interval: 1m
    input_series:
      - {series: 'rtdw_job_last_success_timestamp_seconds{instance="dead",name="ods"}', values: 0+60x20 1200x40}
      - {series: 'rtdw_job_last_success_timestamp_seconds{instance="well",name="ods"}', values: 0+60x60}
      - {series: 'rtdw_job_last_success_timestamp_seconds{instance="well",name="dim"}', values: 1x60}
    alert_rule_test:
      - {alertname: RtdwNothingRuns, eval_time: 33m}
      - alertname: RtdwNothingRuns
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: dead}
            exp_annotations:
              summary: No job has succeeded for a quarter of an hour, or the metrics are no longer written.

  - name: a damaged store
    interval: 1m
    input_series:
      - {series: rtdw_unreadable_stores, values: 0x10 1x10}
    alert_rule_test:
      - {alertname: RtdwStoreUnreadable, eval_time: 10m}
      - alertname: RtdwStoreUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 'A job, stream or table cannot be read. warehouse-admin status names it.'}

  - name: a job that goes on failing, and one that fails now and then
    interval: 1m
    input_series:
      - {series: 'rtdw_job_failing{name="broken"}', values: 0 1x10}
      - {series: 'rtdw_job_failing{name="shaky"}', values: 0 1 1 0 1 1 1 0 1 1 1}
    alert_rule_test:
      - {alertname: RtdwJobFailing, eval_time: 3m}
      - alertname: RtdwJobFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, name: broken}
            exp_annotations: {summary: Job broken is failing. warehouse-admin status shows its error.}

  - name: lag counts only with a backlog, and later for an archive
    interval: 1m
    input_series:
      - {series: 'rtdw_job_lag_seconds{name="stream"}', values: 0+60x30}
      - {series: 'rtdw_job_unread_bytes{name="stream"}', values: 500x30}
      - {series: 'rtdw_job_lag_seconds{name="topic"}', values: 0+60x30}
      - {series: 'rtdw_job_unread_messages{name="topic"}', values: 7x30}
      - {series: 'rtdw_job_lag_seconds{name="busy"}', values: 50x180}
      - {series: 'rtdw_job_unread_bytes{name="busy"}', values: 500x180}
      - {series: 'rtdw_job_lag_seconds{name="nightly"}', values: 0+60x180}
      - {series: 'rtdw_job_lag_seconds{name="archive"}', values: 0+60x180}
      - {series: 'rtdw_job_unread_bytes{name="archive"}', values: 500x180}
    alert_rule_test:
      - {alertname: RtdwJobBehind, eval_time: 15m}
      - alertname: RtdwJobBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: stream}
            exp_annotations: {summary: Job stream is 30m 0s behind its input.}
          - exp_labels: {severity: warning, name: topic}
            exp_annotations: {summary: Job topic is 30m 0s behind its input.}
      - alertname: RtdwJobBehind
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, name: archive}
            exp_annotations: {summary: Job archive is 3h 0m 0s behind its input.}

  - name: a nightly job that misses its night
    interval: 1m
    input_series:
      - {series: 'rtdw_job_last_success_timestamp_seconds{name="missed"}', values: 1x1700}
      - {series: 'rtdw_job_last_success_timestamp_seconds{name="nightly"}', values: 1x1440 86400x260}
      - {series: 'rtdw_job_last_success_timestamp_seconds{name="new"}', values: 0x1700}
    alert_rule_test:
      - {alertname: RtdwJobStopped, eval_time: 25h}
      - alertname: RtdwJobStopped
        eval_time: 27h
        exp_alerts:
          - exp_labels: {severity: warning, name: missed}
            exp_annotations: {summary: Job missed has not succeeded for more than a day.}

  - name: new rejects and late rows count for an hour, and old ones do not
    interval: 1m
    input_series:
      - {series: 'rtdw_job_rejected_rows{name="ods"}', values: 3x10 4x90}
      - {series: 'rtdw_job_rejected_rows{name="afresh"}', values: 3x10 0x90}
      - {series: 'rtdw_job_late_rows{name="window"}', values: 3x10 9x90}
    alert_rule_test:
      - {alertname: RtdwRecordsRejected, eval_time: 10m}
      - {alertname: RtdwRowsLate, eval_time: 10m}
      - alertname: RtdwRecordsRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: ods}
            exp_annotations: {summary: Job ods has set bad records aside within the last hour.}
      - alertname: RtdwRowsLate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, name: window}
            exp_annotations: {summary: Job window has had rows behind its watermark within the last hour.}
      - {alertname: RtdwRecordsRejected, eval_time: 80m}
      - {alertname: RtdwRowsLate, eval_time: 80m}
