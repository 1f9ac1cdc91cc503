"""A job on a Flink cluster, through its REST API. Beam's job server would not outlive a command."""

from typing import Any

import requests

from pickglass.runners.cluster import GONE, Address, Job

_ENDED = {"FINISHED": "DONE", "FAILED": "FAILED", "CANCELED": "CANCELLED"}


def ask(master: str, path: str, method: str = "GET") -> Any:
    response = requests.request(method, f"{master}/{path}", timeout=30)
    response.raise_for_status()
    return response.json()


class FlinkJob(Job):
    """The latest job of its `name`."""

    def __init__(self, address: Address) -> None:
        super().__init__(None, address, f"{address['name']} on {address['master']}")
        self._master, self._name, self._id = address["master"], address["name"], ""

    def namesakes(self) -> list[dict[str, Any]]:
        jobs = ask(self._master, "jobs/overview")["jobs"]
        return sorted((j for j in jobs if j["name"] == self._name), key=lambda j: j["start-time"])

    def state(self) -> str:
        if not (found := self.namesakes()):
            return GONE
        self._id = found[-1]["jid"]
        self.link = f"{self._master}/#/job/running/{self._id}"
        return _ENDED.get(found[-1]["state"], "RUNNING")

    def cancel(self) -> None:
        ask(self._master, f"jobs/{self._id}?mode=cancel", "PATCH")

    def trace(self) -> str:
        history = ask(self._master, f"jobs/{self._id}/exceptions")["exceptionHistory"]["entries"]
        return history[-1]["stacktrace"] if history else ""  # the first, of which others follow
