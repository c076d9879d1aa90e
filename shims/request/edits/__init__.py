"""A variant's edits: the changes that a user asks for in what an agent tells its model.

They are made in the client's own JSON, before anything else looks at the request. So all that follows, from lineage
to a trim or a translation, treats the request as if the agent had written it so, and a tap stays a tap.

`Editor` decides each change from one text or tool alone. So a longer history begins as the shorter one did, and the
provider's cache survives. Each dialect says where its JSON holds the texts and the tools.

Some agents defer tools: they offer only a list of names, in a text, and the model loads what it needs. Dropping such a
tool takes its entry out of that list, which `Finders.deferred_tools` locates. An entry for a whole server is named
`SERVER__*`, so only a pattern for all of that server's tools matches it.
"""
