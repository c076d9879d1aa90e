"""Request steps: pure changes to a normalized request, made before it is fitted and encoded."""
