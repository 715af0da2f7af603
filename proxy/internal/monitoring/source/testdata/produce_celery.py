"""Sends one task of each priority to queues with different transport options."""

import os

from celery import Celery
from kombu import Exchange, Queue


def send_tasks(queue_name, task_queues=None, **transport_options):
    app = Celery(broker=os.environ["REDIS_URL"])
    app.conf.update(broker_transport_options=transport_options, task_queues=task_queues)
    # The default connection pool is shared by all apps with one broker URL.
    with app.connection_for_write() as connection:
        for priority in range(10):
            app.send_task("work", queue=queue_name, priority=priority, connection=connection)
    return app


every_step = list(range(10))
send_tasks("defaults")
send_tasks("steps", priority_steps=every_step)
send_tasks("colon", priority_steps=every_step, sep=":")
send_tasks("pipes", priority_steps=every_step, sep="||")
send_tasks("prefixed", priority_steps=every_step, sep="/", global_keyprefix="app:")
send_tasks("declared", [Queue("declared")], priority_steps=every_step, sep="/")
send_tasks("topic", [Queue("topic", Exchange("events", "topic"), "work")], priority_steps=every_step, sep=":")
with send_tasks("purged").connection_for_write() as connection:
    connection.default_channel.queue_purge("purged")
