site_name: grammarc
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/mkdocs_hooks.py]

theme:
  name: readthedocs
  # It would load its scripts from another host.
  highlightjs: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - Guides:
      - generating.md
      - tool-calls.md
      - conversations.md
      - composing.md
      - lazy-grammars.md
      - lint.md
      - testing.md
      - building.md
      - serving.md
      - vllm.md
      - ray.md
      - integrations.md
      - migrating.md
  - Reference:
      - api.md
      - commands.md
      - python-types.md
      - json-schema.md
      - regex.md
      - gbnf.md
      - lark.md
      - llguidance.md
      - structural-tags.md
      - masks.md
      - models.md
      - vocabularies.md
      - tool-formats.md
      - encodings.md
      - performance.md
      - limits.md
      - architecture.md
      - format.md
