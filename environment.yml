name: flavtag
channels:
  - conda-forge
dependencies:
  - python=3.12
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - pip
  - pip:
      - -e .[notebook,coffea,train]
