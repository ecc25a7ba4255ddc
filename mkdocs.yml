# `python tools/dev.py docs` builds the site. Its paths are the repository's, from the root.
site_name: spvbuild
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [tools/docs_site.py]
theme:
  name: readthedocs
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /examples/*/README.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Home: README.md
  - docs/README.md
  - docs/tutorial.md
  - Examples: examples/README.md
  - Guides:
      - docs/debugging.md
      - docs/performance.md
      - docs/gradients.md
      - docs/scripts.md
      - docs/porting.md
      - docs/moving.md
      - docs/interop.md
      - docs/other-hosts.md
      - docs/selftest.md
  - Writing kernels:
      - docs/language.md
      - docs/numbers.md
      - docs/array-expressions.md
      - docs/everyday-python.md
      - docs/structs.md
      - docs/linear-algebra.md
      - docs/random.md
      - docs/images.md
      - docs/cooperation.md
  - Running kernels:
      - docs/launching.md
      - docs/arrays.md
      - docs/views.md
      - docs/devices.md
      - docs/simulator.md
      - docs/host-costs.md
      - docs/drivers.md
  - Shipping kernels:
      - docs/installing.md
      - docs/building.md
      - docs/shaders.md
      - docs/platforms.md
  - The compiler:
      - docs/bounds.md
      - docs/schedules.md
      - docs/adjoints.md
      - docs/passes.md
      - docs/plugins.md
  - Reference:
      - The host: docs/reference/host.md
      - Inside kernels: docs/reference/kernels.md
      - Settings: docs/reference/settings.md
      - Commands: docs/reference/commands.md
      - Environment variables: docs/reference/variables.md
      - Plugins: docs/plugin-reference.md
  - The project:
      - docs/benchmarks.md
      - docs/architecture.md
      - docs/development.md
      - docs/runtime-tests.md
      - CHANGELOG.md
