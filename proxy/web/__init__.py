"""The viewer and /api/."""

from fastapi import FastAPI

from proxy.settings import Settings
from proxy.store.database import Database


def create_viewer(database: Database, settings: Settings) -> FastAPI:
    return FastAPI(docs_url=None, redoc_url=None)
