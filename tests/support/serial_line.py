"""A real pseudo-terminal with an emulated box on its far end, and the faults of a serial line."""

import os
import select
import threading
import time
import tty


class SerialLine:
    """`box` has `receive(data, now_s) -> reply`. Hold `lock` to look at it."""

    def __init__(self, box, path, deaf_s=0.0):
        self.box, self.path, self.lock = box, path, threading.Lock()
        self.heard = bytearray()
        self.holding_replies = False
        self.reply_delay_s = 0.0
        self.spoil_next_reply = None
        self._replies = []
        self._deaf_until_s = time.monotonic() + deaf_s
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self.device = os.ttyname(self._far)
        path.symlink_to(self.device)
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def unplug(self):
        if not self._unplugged.is_set():
            self._unplugged.set()
            self._thread.join()
            os.close(self._near)
            os.close(self._far)
            self.path.unlink()

    def _serve(self):
        while not self._unplugged.is_set():
            data = os.read(self._near, 32) if select.select([self._near], [], [], 0.002)[0] else b""
            now_s = time.monotonic()
            with self.lock:
                self.heard += data
                reply = self.box.receive(data, now_s) if now_s > self._deaf_until_s else b""
            if reply and self.spoil_next_reply:
                reply, self.spoil_next_reply = self.spoil_next_reply(reply), None
            if reply:
                self._replies.append((now_s + self.reply_delay_s, reply))
            while self._replies and self._replies[0][0] <= now_s and not self.holding_replies:
                os.write(self._near, self._replies.pop(0)[1])
