"""What Chat Completions and Responses have in common."""

from urllib.parse import urlsplit


def route(seen, generate):
    routes = {("POST", generate): "generate", ("GET", "/v1/models"): "models"}
    path = urlsplit(seen.path).path
    seen.kind = routes.get((seen.method, path[path.find("/v1/") :]), "other")
    scheme, _, key = seen.headers.get("authorization", "").partition(" ")
    seen.key = key if scheme == "Bearer" else None


def error(status, message, code=None):
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def models(names):
    data = [{"id": name, "object": "model", "created": 1, "owned_by": "script"} for name in names]
    return {"object": "list", "data": data}
