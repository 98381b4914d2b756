global:
  scrape_interval: 1s # laps take about 4 s, and a gauge shows only those that a scrape sees
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: vision
    static_configs: [{targets: ["vision:9101"]}]
  - job_name: controller
    static_configs: [{targets: ["controller:9102"]}]
  - job_name: learner
    static_configs: [{targets: ["learner:9103"]}]
  - job_name: registry
    static_configs: [{targets: ["registry:8000"]}]
