"""Leaves ten waiting jobs in the queue "mail", beside jobs that are not ready to run."""

import os
from datetime import timedelta

from redis import Redis
from rq import Queue

connection = Redis.from_url(os.environ["REDIS_URL"])
mail = Queue("mail", connection=connection)
jobs = [mail.enqueue("os.getpid", at_front=index % 2 == 0) for index in range(10)]
mail.enqueue("os.getpid", depends_on=jobs[0])
mail.enqueue_in(timedelta(hours=1), "os.getpid")
assert mail.count == 10

Queue("emptied", connection=connection).enqueue("os.getpid").delete()
