from proxy.analysis.session.findings import findings

__all__ = ["findings"]
