"""Corners of what a graph means that DaCe's own tests depend on."""

import dace
import numpy as np
import programs
import pytest


def test_an_assignment_is_compiled_as_it_was_written() -> None:
    y = np.zeros(1)
    programs.rounding_on_an_edge()(x=0.25, y=y)
    assert y[0] == 1


def test_each_thread_runs_a_persistent_map_once_and_shares_the_maps_in_it() -> None:
    threads, first, second = (np.zeros(size, dtype=np.int64) for size in (4, 100, 100))
    programs.team_of_three()(threads=threads, first=first, second=second)
    assert threads.tolist() == [1, 1, 1, 0]
    assert first.tolist() == second[::-1].tolist() == list(range(100))


@pytest.mark.parametrize("limit", ["max", "lowest", "min", "epsilon"])
def test_half_precision_has_numeric_limits(limit: str) -> None:
    facts, y = np.finfo(np.float16), np.zeros(1)
    programs.cpp("limits", f"b = float(std::numeric_limits<{dace.float16.ctype}>::{limit}());")(x=np.zeros(1), y=y)
    assert y[0] == {"max": facts.max, "lowest": facts.min, "min": facts.tiny, "epsilon": facts.eps}[limit]


def test_a_vector_is_resolved_into_one_number_lane_by_lane() -> None:
    y = np.ones(4)
    programs.lanes_into_one_number()(x=np.arange(4.0), y=y)
    assert y.tolist() == [1, 13, 1, 1]


def test_an_array_between_streams_passes_on_only_what_it_got() -> None:
    y = np.zeros(5, dtype=np.int64)
    programs.through_a_staging_array()(y=y)
    assert sorted(y) == [10, 11, 12, 13, 14]


def test_dace_s_expansion_of_a_fourier_transform_compiles() -> None:
    x = np.arange(6) * (1 + 2j)
    np.testing.assert_allclose(programs.fourier()(x), np.fft.fft(x), atol=1e-12)
