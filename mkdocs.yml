site_name: sparsestream
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - Guide:
      - getting-started.md
      - forecast.md
      - daily-job.md
      - reports.md
      - time.md
      - files.md
      - api.md
  - Methods:
      - choosing.md
      - default-learner.md
      - terms.md
      - forecast-method.md
      - seqsew.md
      - theory.md
      - open-problem.md
  - Reference:
      - command.md
      - reference.md
      - state-format.md
      - limits.md
      - benchmarks.md
      - architecture.md
