global: {scrape_interval: 2s, evaluation_interval: 15s}
rule_files: [/etc/prometheus/alerts.yaml]
scrape_configs:
  - job_name: mcplimit
    static_configs:
      - targets: ["mcplimit-1:9003", "mcplimit-2:9003"]
