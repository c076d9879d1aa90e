from proxy.app import Service
from proxy.cli.process import allow_many_connections

__all__ = ["Service", "allow_many_connections"]
