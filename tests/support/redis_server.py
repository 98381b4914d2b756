"""A real Redis server that a test can kill and restart."""

import subprocess

from neuroslot.ports import free_port
from neuroslot.redis_server import redis_command
from neuroslot.settings import StackSettings
from neuroslot.store import Store
from support.waiting import wait_until


class RedisServer:
    def __init__(self, data):
        self.data, self.port = data, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def store(self):
        return Store.connect(StackSettings(data=self.data, redis_url=self.url))

    def start(self):
        self.process = subprocess.Popen(redis_command(self.data, self.port), stdout=subprocess.DEVNULL)
        wait_until(self.store().answers, "Redis to answer")

    def kill(self):
        self.process.kill()
        self.process.wait()
