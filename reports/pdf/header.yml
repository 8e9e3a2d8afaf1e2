---
engine: markdown
format:
  typst:
    template: template.typ
    syntax-highlighting: none
---
