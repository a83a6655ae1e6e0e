from .base import Explorer as Explorer
from .clustering import clustering_explorer as clustering_explorer
from .events import event_display as event_display
from .operating_points import OperatingPoint as OperatingPoint
from .operating_points import operating_point_explorer as operating_point_explorer
from .system_eight import system8_explorer as system8_explorer
from .system_n import systemn_explorer as systemn_explorer
from .vertexing import vertexing_explorer as vertexing_explorer
