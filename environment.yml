name: flavtag
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .[notebook,coffea]
      - scikit-learn>=1.10  # of the `train` extra, whose PyTorch is too large for Binder
