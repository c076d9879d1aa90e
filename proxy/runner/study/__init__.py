"""`shimtap study run`: every task with every agent, model and variant, several times over.

`plan` says which runs are wanted, and the store's `Queue` which are left. All that touches an agent or a task is an
`order`, which `workers` carry out: first the `survey` of their machines and the `rehearsal`, and then an `assignment`
for each run that the `Scheduler` claims. That ends in a `verdict` and `flags`. The report is made in `proxy.reports`.
"""
