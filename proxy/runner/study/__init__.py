"""`shimtap study run`: every task with every agent and model, several times over.

`plan` says which runs are wanted, and the store's `Queue` which are left. The `Scheduler` claims them, and starts a
`worker` process for each, which makes the run and stores its `verdict`. The report is made in `proxy.reports`.
"""
