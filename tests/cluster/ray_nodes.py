"""Starts two Ray nodes, prints the ids of the second one's processes, and waits to be ended."""

import signal

from ray.cluster_utils import Cluster

cluster = Cluster()
cluster.add_node(gcs_server_port=6379, include_dashboard=False, include_log_monitor=False, no_monitor=True)
second = cluster.add_node()
print("second node:", *(part.process.pid for parts in second.all_processes.values() for part in parts), flush=True)
signal.pause()
