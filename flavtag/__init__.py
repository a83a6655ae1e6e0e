"""Tell b, c and light jets apart.

>>> import flavtag
>>> events = flavtag.example("zqq")[:6]
>>> tagged = flavtag.tag(flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=2)))
>>> len(tagged.jets.prob_b[0])
2
"""

import lazy_loader

# Names load on first use, so that the command line starts at once. __init__.pyi lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
