name: flavtag
channels:
  - conda-forge
dependencies:
  - python=3.12
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - scikit-learn>=1.7  # of the `train` extra, whose PyTorch is too large for Binder
  - pip
  - pip:
      - -e .[notebook,coffea]
