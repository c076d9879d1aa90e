from proxy.conversations.sessions import fresh_name

__all__ = ["fresh_name"]
