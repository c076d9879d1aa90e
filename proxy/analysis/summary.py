from proxy.analysis.session.summary import summarize

__all__ = ["summarize"]
