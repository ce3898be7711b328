- id: archmatrix
  name: archmatrix
  description: Check that the GPU packages of a lock file run on the machines in pyproject.toml.
  entry: archmatrix check
  language: python
  files: (^|/)((uv|poetry|pixi)\.lock|pylock(\.[^./]+)?\.toml|conda-lock\.yml|requirements\.txt)$
  # These describe tools, and have no GPU package to check.
  exclude: (^|/)(docs?|\.github)/
  require_serial: true
