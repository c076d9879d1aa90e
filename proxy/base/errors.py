"""Mistakes that the user can correct. The command line shows each as one line, with no traceback."""


class ShimtapError(Exception):
    exit_code = 1


class SettingsError(ShimtapError):
    pass


class StoreError(ShimtapError):
    pass


class NoStore(StoreError):
    """Nothing has been recorded at this place yet."""


class DamagedBody(StoreError):
    """The bytes of one call cannot be read. Other calls can."""


class NotFound(ShimtapError):
    """No session, call or prompt has this name, or several do."""


class RecordingError(ShimtapError):
    """An exported file is damaged, or is not ours."""


class NothingToExport(ShimtapError):
    """A session has nothing that the format could hold."""
