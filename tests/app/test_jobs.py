import asyncio
import threading

import pytest

import betahat as bh
from betahat.app.jobs import Job


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_job_tells_its_progress_and_a_stopped_one_goes_no_further(cars, is_stopped):
    may_start, has_ended, reached, delivered = threading.Event(), threading.Event(), [], []
    fit = bh.lm("mpg ~ wt", cars)

    def results():
        try:
            may_start.wait()
            reached.append(bh.bootstrap(fit))
            yield "done"
        finally:
            has_ended.set()

    async def deliver(result):
        delivered.append(result)

    async def run():
        job = Job("Working", results(), deliver)
        if is_stopped:
            job.stop()
        may_start.set()
        await job.task
        return job

    job = asyncio.run(run())
    assert has_ended.wait(30)
    if is_stopped:
        assert reached == delivered == []
    else:
        assert (job.label, job.share, delivered) == ("Bootstrap", 1, ["done"])
