from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread

from redetail.batch.relay import Relay


def test_ctrl_c_just_as_a_consumer_starts_does_not_hang(monkeypatch):
    submit, has_left = ThreadPoolExecutor.submit, Event()

    def interrupted(*arguments):
        submit(*arguments)
        raise KeyboardInterrupt

    def run():
        try:
            with Relay() as relay:
                relay.feed(list, [1, 2])
        except KeyboardInterrupt:
            has_left.set()

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    Thread(target=run, daemon=True).start()
    assert has_left.wait(30)
