name: flavtag
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - --editable .
