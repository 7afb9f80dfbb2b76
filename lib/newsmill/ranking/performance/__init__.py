"""How often each placement was shown and clicked. The jobs and the server count alike."""
