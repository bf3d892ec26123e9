"""flowprobe as a back end for DaCe and GT4Py.

`flowprobe.dace.enable()` sends DaCe's compilations through the `flowprobe` binary, and
`flowprobe.profile()` measures the programs that run in a block. Importing this package imports
neither DaCe nor GT4Py, so a script can still configure them first.
"""

from flowprobe import dace
from flowprobe._errors import Error, FallbackWarning, FlowprobeWarning
from flowprobe._profile import profile
from flowprobe._regions import region
from flowprobe._report import Region, Report

__all__ = ["Error", "FallbackWarning", "FlowprobeWarning", "Region", "Report", "dace", "profile", "region"]
