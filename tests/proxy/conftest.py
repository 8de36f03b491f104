from tests.net.conftest import ca, dead_port, lookups, no_machine_proxy, nothing_is_logged

__all__ = ["ca", "dead_port", "lookups", "no_machine_proxy", "nothing_is_logged"]
