site_name: pgagents
site_description: Policy-gradient agents for Gymnasium
theme:
  name: readthedocs
  highlightjs: false

nav:
  - Quick start: index.md
  - Coming from SB3: sb3.md
  - Agents:
      - Policy gradients: policy-gradients.md
      - REINFORCE: reinforce.md
      - Actor-critic: actor-critic.md
      - PPO: ppo.md
      - SAC: sac.md
      - Options: options.md
  - Guides:
      - Your own env: envs.md
      - From a first run to a project: training.md
      - Your own policy: policies.md
      - Your own algorithm: own-algorithm.md
      - Recurrent policies: memory.md
      - Callbacks and metrics: callbacks.md
      - Saving and loading: saving.md
      - Plots, video, compare, ONNX: tools.md
      - Command line: cli.md
      - Running on Ray: ray.md
  - Reference:
      - API: api.md
      - Benchmark: benchmark.md
      - Contributing: contributing.md

not_in_nav: benchmark-tables.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: [docs, .]
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
