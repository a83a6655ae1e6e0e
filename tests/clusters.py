"""A real Dask cluster that nothing outside this machine can reach."""

import pytest


def local_cluster():
    """Each worker has two threads, as is usual, so tasks share a process."""
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        # Dask serves health checks even without a dashboard.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
