"""What this package raises and warns with."""


class Error(Exception):
    """flowprobe refused a graph, or its build, its run or a report failed."""


class FlowprobeWarning(UserWarning):
    """Something that was asked for was not done, such as a mark that cannot be honoured."""


class FallbackWarning(FlowprobeWarning):
    """DaCe's own generator compiled a graph, because flowprobe could not and `fallback` is on."""
