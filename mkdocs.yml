# Zensical builds the manual from this file: see `make manual`.
site_name: symmotbf
site_description: Hybrid Bayesian networks of mixtures of truncated basis functions

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]

nav:
  - Quick start: index.md
  - Answers:
      - queries.md
      - closed-forms.md
      - equations.md
      - effects.md
      - cross-checks.md
  - Learning:
      - learning.md
      - structure.md
      - parameters.md
      - densities.md
      - priors.md
  - Writing models:
      - networks.md
      - potentials.md
      - translation.md
      - gaussian.md
      - decisions.md
  - Tools:
      - display.md
      - files.md
      - sklearn.md
      - engines.md
      - clusters.md
  - Look-up:
      - coming-from.md
      - benchmarks.md
      - inference.md
      - architecture.md
      - json.md
      - reference.md

markdown_extensions:
  - admonition
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences

# MathJax's defaults find what arithmatex writes, and its SVG output needs no web fonts.
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3.2.2/es5/tex-svg.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false # Types are in the signatures, not in the docstrings.
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            filters: ["!."] # A class shows only the members that reference.md lists.
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
