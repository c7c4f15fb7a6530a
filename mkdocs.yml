site_name: desflow
exclude_docs: example-plugin/
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
nav:
  - index.md
  - tutorial.md
  - Modelling: [tasks.md, distributions.md, realistic-data.md, traces.md, time.md, statistics.md]
  - Running: [steering.md, dashboard.md, delivery.md, resume.md]
  - Output: [records.md, parquet.md, kafka.md, redis.md, postgres.md]
  - Analysis: [studies.md, explain-and-fit.md]
  - Python: [python.md, actors.md, plugins.md, architecture.md]
  - Reference: [blueprint.md, command.md, benchmarks.md, differences.md]
