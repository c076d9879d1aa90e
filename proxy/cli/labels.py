import os
from typing import Annotated

import typer

from proxy.base.errors import ShimtapError
from proxy.cli import options
from proxy.cli.output import print_json, print_line, say_line, warn
from proxy.cli.run import tags_of


def rename(
    context: typer.Context,
    reference: options.SessionArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Give a session another name. Its study and its replays follow."""
    from proxy.store import labels

    archive = options.open_archive(context)
    session = archive.session(reference)
    if _without_credentials(context, {"name": name}) != {"name": name}:
        raise ShimtapError("that name holds a credential, so it was not stored")
    labels.rename(archive, session, name)
    say_line(f"Renamed {session.name} to {name}")


def tag(
    context: typer.Context,
    reference: options.SessionArgument,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Tags to add or change.")] = None,
    removed: Annotated[list[str] | None, options.option("NAME", "Take this tag off. Repeatable.", "--remove")] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Change a session's tags, and print them."""
    from proxy.store import labels

    typed = tags_of(pairs or [], "tag")
    archive = options.open_archive(context)
    session = archive.session(reference)
    added = _without_credentials(context, typed)
    if added != typed:
        warn("a credential in a tag was not stored")
    tags = labels.retag(archive, session, added, removed or []) if added or removed else session.tags
    if as_json:
        print_json(tags)
    else:
        for key, value in tags.items():
            print_line(f"{key}={value}")


def _without_credentials(context: typer.Context, tags: dict[str, str]) -> dict[str, str]:
    """The tags as `run --tag` would store them."""
    from proxy.base.secrets.command import scrubbed_tags, secrets_in_environment
    from proxy.relay.upstreams.routing import Upstreams

    settings = options.settings_from(context)
    token = settings.access_token.get_secret_value() if settings.access_token else None
    return scrubbed_tags(tags, [token, *Upstreams(settings).secrets, *secrets_in_environment(os.environ)])
