# Prometheus rules for the file that `caulk run --prometheus` keeps. Add this file to `rule_files`.
groups:
  - name: caulk
    rules:
      - alert: MemoryFullWithinSixHours
        # One alert for each leak that nobody has accepted. A job that is killed with its launcher leaves its file behind.
        expr: >
          caulk_finding_bytes{kind="leak", accepted="false"}
          and on (instance, run) caulk_until_full_seconds < 6 * 3600
          and on (instance, run) time() - caulk_updated_timestamp_seconds < 600
        for: 15m
        annotations:
          summary: "{{ $labels.run }} is full within six hours: {{ $labels.finding }}"
