"""Grading on a Dask cluster. Importing this needs the `dask` extra."""

from tracegrade.cluster.connection import Cluster
from tracegrade.cluster.history import grade_on_cluster

__all__ = ["Cluster", "grade_on_cluster"]
