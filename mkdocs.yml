site_name: wauc
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
hooks: [docs/rendering.py]
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/rendering.py]
            heading_level: 3
            show_root_heading: true
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - Check an implementation: [conformance.md, protocol.md, peers.md, benchmarks-oracle.md]
  - Check the papers: [method.md, own-problem.md, convergence.md, verdicts.md, svm.md, trust.md, benchmarks-papers.md]
  - Train and decide:
      [choosing.md, torch-tutorial.md, tutorial.md, decisions.md, classes.md, trials.md, commands.md, files.md,
      training.md, gpu.md, benchmarks-training.md]
  - Reference: [api.md, glossary.md, architecture.md]
