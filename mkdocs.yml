site_name: jaxdet
site_description: Differentiable object-detection losses and matching in JAX
strict: true
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
watch: [jaxdet, examples]

theme:
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start:
      - tutorial.md
      - change-a-loss.md
  - Guide:
      - conventions.md
      - yolo-v1.md
      - detectors.md
      - set-prediction.md
      - masks-and-keypoints.md
      - rotated-boxes.md
      - matchers.md
      - suppression.md
      - extending.md
      - porting.md
      - data.md
      - evaluation.md
      - training.md
      - devices.md
  - Measurements:
      - studies.md
      - performance.md
      - benchmarks.md
      - accelerators.md
  - Reference:
      - api.md
      - contract.md
      - contributing.md
