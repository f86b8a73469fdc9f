"""Takes a changed config only once it has been checked."""

from pathlib import Path

from weedctl.config.settings import Settings
from weedctl.daemon.child import Child
from weedctl.daemon.messages import Checked, CheckSetup


class Reload:
    """Set `is_asked`, and call `poll` each tick."""

    def __init__(self, config: Path | None, overrides: tuple[str, ...]) -> None:
        self.is_asked = False
        self.problem: str | None = None
        self.child = Child("check_process", Checked)
        self._setup = CheckSetup(None if config is None else str(config), overrides)

    def poll(self, running: Settings, host_ns: int) -> Settings | None:
        """Settings that are good, and differ from the running ones."""
        if self.child.is_due(host_ns) and self.is_asked:
            self.is_asked = False
            self.child.start(self._setup)
        answers = self.child.receive()
        if answers == []:
            return None
        self.child.hang_up()
        checked: Checked = answers[0] if answers else Checked(None, "it could not be checked.")
        settings = Settings.model_validate_json(checked.settings_json) if checked.settings_json else running
        cause = checked.problem
        if settings.daemon.socket != running.daemon.socket:
            cause = "a new daemon.socket needs a restart."
        self.problem = cause and f"The changed config was not taken: {cause}"
        return None if cause or settings == running else settings
